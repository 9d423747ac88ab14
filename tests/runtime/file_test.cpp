#include "runtime/file.h"

#include <functional>

#include "runtime/encoding.h"
#include "runtime/validate.h"
#include "support/bytes.h"
#include "tests/runtime/programs.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::VariantWith;

using KilnFile = FolderTest;

/// A valid program with one of everything, and a few bytes in place of code.
Program specimen() {
  Assembler as = add_weights();
  as.program.features = {"avx2"};
  as.program.code = array_of<char>(DType::U8, {'c', 'o', 'd', 'e'});
  const SizeId i = as.dim("i", 1, 5);
  const SlotId temporary = as.slot(Slot::Kind::Allocated);
  as.emit(Check{2, "message", {{3, " and more"}}});
  as.emit(Loop{as.times(i, 3), 0, 3});
  as.emit(Branch{1, 2});
  as.emit(Allocate{temporary, i});
  as.emit(ReadSize{temporary, 0});
  as.emit(Launch{0, {2, 1}, {i}, 1, 2, {3, 1, 2}, {"node"}, 3, 4, {{DType::U8, {i, 1}}}, {{DType::F32, {}}}});
  as.program.images = {{DType::F16, 1, as.constant(1), true, 0}};
  as.program.slots.push_back({Slot::Kind::Image, 0, 1, 2});
  as.program.kernels[0] = {"add", {"by_hand"}, {8, 4, 2}, 64, {0, 1}, {1, 3}, "int8", {{2, 2}}};
  return as.program;
}

Program parse(std::string_view bytes) {
  return parse_kiln_file(array_of(DType::U8, std::vector(bytes.begin(), bytes.end())));
}

TEST_F(KilnFile, RunsAfterARoundTrip) {
  add_weights().model().save(folder / "a.kiln");
  const Model model = Model::load(folder / "a.kiln");
  model.save(folder / "a.kiln");  // Over its own mapping.
  EXPECT_THAT(values_of(model.run({{"x", floats({1, 2})}})[0]), ElementsAre(31, 42));
}

TEST_F(KilnFile, KeepsEveryField) {
  write_kiln_file(specimen(), folder / "a.kiln");
  const Program program = parse(get("a.kiln"));
  EXPECT_EQ(program.target, "cpu");
  EXPECT_THAT(program.features, ElementsAre("avx2"));
  EXPECT_THAT(program.dims, ElementsAre(FieldsAre("i", 1, 5)));
  EXPECT_THAT(program.slots.back(), FieldsAre(Slot::Kind::Image, 0, 1, 2));
  EXPECT_THAT(program.images, ElementsAre(FieldsAre(DType::F16, 1, 6, true, 0)));
  EXPECT_THAT(program.kernels,
              ElementsAre(FieldsAre("add", ElementsAre("by_hand"), ElementsAre(8, 4, 2), 64, FieldsAre(0, 1),
                                    FieldsAre(1, 3), "int8", ElementsAre(FieldsAre(2, 2)))));
  EXPECT_THAT(program.instructions,
              ElementsAre(VariantWith<Launch>(testing::_),
                          VariantWith<Check>(FieldsAre(2, "message", ElementsAre(FieldsAre(3, " and more")))),
                          VariantWith<Loop>(FieldsAre(5, 0, 3)), VariantWith<Branch>(FieldsAre(1, 2)),
                          VariantWith<Allocate>(FieldsAre(3, 3)), VariantWith<ReadSize>(FieldsAre(3, 0)),
                          VariantWith<Launch>(FieldsAre(0, ElementsAre(2, 1), ElementsAre(3), 1, 2,
                                                        ElementsAre(3, 1, 2), ElementsAre("node"), 3, 4,
                                                        ElementsAre(FieldsAre(DType::U8, ElementsAre(3, 1))),
                                                        ElementsAre(FieldsAre(DType::F32, ElementsAre()))))));
}

TEST_F(KilnFile, HasTheSameBytesEveryTime) {
  write_kiln_file(specimen(), folder / "a.kiln");
  Model::load(folder / "a.kiln").save(folder / "b.kiln");
  EXPECT_EQ(get("a.kiln"), get("b.kiln"));
}

TEST_F(KilnFile, LeavesTheWeightsInTheMappingOnAPageBoundary) {
  write_kiln_file(specimen(), folder / "a.kiln");
  const Array file = map_file(folder / "a.kiln");
  EXPECT_EQ(parse_kiln_file(file).weights.data(), file.data() + 16384);
}

TEST_F(KilnFile, IsRefusedIfCutShortOrChangedAnywhere) {
  write_kiln_file(specimen(), folder / "a.kiln");
  const std::string whole = get("a.kiln");
  for (size_t i = 8; i < whole.size(); i += i > 1000 && i < 16000 ? 97 : 1) {
    ASSERT_THAT([&] { parse(whole.substr(0, i)); }, FailsWith("the file is truncated")) << i;
    std::string changed = whole;
    changed[i] ^= 0x10;
    ASSERT_THAT([&] { parse(changed); }, FailsWith(i < 16 ? "the file is in format" : "the file is damaged"))
        << i;
  }
  EXPECT_THAT([&] { parse(whole + "xy"); }, FailsWith("2 bytes follow its end"));
}

TEST_F(KilnFile, IsNamedInErrors) {
  EXPECT_THAT([&] { Model::load(put("a.kiln", "plain text")); },
              FailsWith("a.kiln: this is not a .kiln file"));
  EXPECT_THAT([&] { Model::load(put("b.kiln", "")); }, FailsWith("b.kiln: this is not a .kiln file"));
}

TEST_F(KilnFile, IsValidatedEvenIfItsChecksumsHold) {
  Program program = specimen();
  program.arena_bytes = 1000;
  write_kiln_file(program, folder / "a.kiln");
  EXPECT_THAT([&] { Model::load(folder / "a.kiln"); }, FailsWith("a.kiln: the program is malformed"));
}

TEST(Encoding, RefusesBytesThatAreNotAProgram) {
  std::vector<std::byte> bytes = encode(specimen());
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_THAT([&] { decode(std::span(bytes).first(size)); }, FailsWith("it ends too soon"));
  }
  bytes.push_back({});
  EXPECT_THAT([&] { decode(bytes); }, FailsWith("follow its end"));
  EXPECT_THAT([] { decode(bytes_of("\xff\xff\xff\xff")); }, FailsWith("it ends too soon"));
}

TEST(Validate, FindsEachFault) {
  const auto after = [](const std::function<void(Program&)>& spoil) {
    Program program = specimen();
    spoil(program);
    return [=] { validate(program); };
  };
  const auto with = [&](const Instruction& instruction) {
    return after([&](Program& p) { p.instructions.push_back(instruction); });
  };
  EXPECT_NO_THROW(validate(specimen()));
  EXPECT_THAT(with(Launch{.kernel = 9}), FailsWith("kernel 9"));
  EXPECT_THAT(with(Launch{.buffers = {9}}), FailsWith("slot 9"));
  EXPECT_THAT(with(Launch{.dims = {9}}), FailsWith("size 9"));
  EXPECT_THAT(with(Launch{.flops = 9}), FailsWith("size 9"));
  EXPECT_THAT(with(Launch{.writes = {{.shape = {9}}}}), FailsWith("size 9"));
  EXPECT_THAT(with(Check{.condition = 9}), FailsWith("size 9"));
  EXPECT_THAT(with(Check{.details = {{.number = 9}}}), FailsWith("size 9"));
  EXPECT_THAT(with(Branch{.length = 1}), FailsWith("outruns"));
  EXPECT_THAT(with(Loop{.counter = 9}), FailsWith("dimension 9"));
  EXPECT_THAT(with(ReadSize{.dim = 9}), FailsWith("dimension 9"));
  EXPECT_THAT(with(Allocate{.slot = 0}), FailsWith("has memory already"));
  EXPECT_THAT(after([](Program& p) { std::get<Branch>(p.instructions[3]).length = 3; }),
              FailsWith("outruns"));
  EXPECT_THAT(after([](Program& p) { p.sizes[5].left = 5; }), FailsWith("size 5 uses a later one"));
  EXPECT_THAT(after([](Program& p) { p.sizes[3].value = -1; }), FailsWith("refers to dimension"));
  EXPECT_THAT(after([](Program& p) { p.slots[0].port = 9; }), FailsWith("input 9"));
  EXPECT_THAT(after([](Program& p) { p.dims[0].max = 0; }), FailsWith("empty range"));
  EXPECT_THAT(after([](Program& p) { p.arena_bytes = 3; }), FailsWith("the arena's size is not known"));
  EXPECT_THAT(after([](Program& p) { p.outputs[0].shape = {3}; }),
              FailsWith("the shape of 'y' is not known"));
  EXPECT_THAT(after([](Program& p) { p.instructions.clear(); }), FailsWith("nothing gives it a value"));
  EXPECT_THAT(after([](Program& p) { p.inputs.push_back(p.inputs[0]); }),
              FailsWith("two inputs are named 'x'"));
  EXPECT_THAT(after([](Program& p) {
                for (uint32_t length = 100; length-- > 0;) {
                  p.instructions.emplace_back(Branch{.length = length});
                }
              }),
              FailsWith("nest more than 64 deep"));
}

}  // namespace
}  // namespace kiln::test
