#include "runtime/cpu/features.h"
#include "support/bytes.h"
#include "support/os/cores.h"
#include "tests/runtime/programs.h"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

TEST(Model, DescribesItsPortsAndDimensions) {
  Assembler as;
  const SizeId n = as.dim("n", 1, 8);
  const SizeId fixed = as.dim("fixed", 3, 3);
  as.input("x", {n, as.times(fixed, 2)}, DType::I32);
  const SizeId doubled = as.times(as.apply(Size::Kind::Add, n, as.constant(1)), 2);
  as.output("y", {doubled, as.apply(Size::Kind::Min, n, as.constant(4))});
  const Model model = as.model();
  EXPECT_THAT(model.inputs(), ElementsAre(FieldsAre("x", DType::I32, std::vector<PortExtent>{"n", 6})));
  EXPECT_EQ(model.outputs()[0].shape, (std::vector<PortExtent>{"(n + 1) * 2", "min(n, 4)"}));
  EXPECT_THAT(model.dims(), ElementsAre(FieldsAre("n", 1, 8)));
}

TEST(Model, DescribesItsLaunchesAndMemory) {
  using enum ArgumentInfo::Role;
  const std::vector<LaunchInfo> launches = two_additions().model().launches();
  ASSERT_EQ(launches.size(), 2);
  EXPECT_THAT(launches[0].nodes, ElementsAre("first"));
  EXPECT_THAT(launches[1], FieldsAre("add", ElementsAre("by_hand"), ElementsAre("second", "third"),
                                     ElementsAre(FieldsAre(2, Activation, false), FieldsAre(1, Input, false),
                                                 FieldsAre(3, Output, false)),
                                     std::nullopt, std::nullopt, 0, ""));
  EXPECT_EQ(two_additions().model().memory().arena_bytes, std::nullopt);
  EXPECT_THAT(add_weights().model().memory(),
              FieldsAre(std::filesystem::file_size(KILN_TEST_KERNELS), 16, 0, 0));
}

TEST(Model, TakesEveryCoreUnlessTold) {
  EXPECT_EQ(add_weights().model(0).threads(), available_cores());
  EXPECT_EQ(add_weights().model(5).threads(), 5);
  EXPECT_THAT([] { add_weights().model(-1); }, FailsWith("the number of threads must be"));
}

using ForeignModel = FolderTest;

TEST_F(ForeignModel, IsSavedAndDescribedButNotRun) {
  Assembler as = add_weights();
  as.program.features = host_cpu_features();
  as.program.features.emplace_back("teleport");
  as.model().save(folder / "a.kiln");
  const Model model = Model::load(folder / "a.kiln");
  EXPECT_EQ(model.inputs()[0].name, "x");
  EXPECT_THAT([&] { model.prepare(); }, FailsWith("this CPU lacks teleport\n"));
  EXPECT_THAT([&] { model.run({{"x", floats({1, 2})}}); }, FailsWith("this CPU lacks teleport\n"));
}

TEST(Library, ResolvesCallsIntoTheSystemLibraries) {
  Assembler as;
  const SizeId one = as.constant(1);
  as.launch("power_of_ones", {as.input("x", {one}, DType::I64), as.output("y", {one})});
  const Array x = array_of<int64_t>(DType::I64, {0b10101});
  EXPECT_THAT(values_of(as.model().run({{"x", x}})[0]), ElementsAre(27));
}

TEST(Library, NamesAFunctionThatTheSystemLacks) {
  Assembler as = add_weights();
  std::string code(text_of(bytes_of(as.program.code)));
  code.replace(code.find("powf"), 4, "poof");
  as.program.code = array_of(DType::U8, std::vector(code.begin(), code.end()));
  EXPECT_THAT([&] { as.model().prepare(); }, FailsWith("it calls 'poof', which is not in libm"));
}

TEST(Library, KeepsTheCodeOfLiveModelsApart) {
  std::vector<Model> models;
  const auto signature = [](size_t i) { return fmt::format("model{:03}", i); };
  for (size_t i = 0; i < 50; ++i) {
    Assembler as;
    as.launch("sign", {as.output("y", {as.constant(8)}, DType::U8)});
    std::string code(text_of(bytes_of(as.program.code)));
    code.replace(code.find("original"), 8, signature(i));
    as.program.code = array_of(DType::U8, std::vector(code.begin(), code.end()));
    models.emplace_back(as.model()).prepare();
  }
  for (size_t i = 0; i < models.size(); ++i) EXPECT_EQ(text_of(bytes_of(models[i].run({})[0])), signature(i));
}

TEST(Library, SaysWhyCodeDoesNotLoad) {
  Assembler as;
  as.launch("absent", {});
  EXPECT_THAT([&] { as.model().prepare(); },
              FailsWith("cannot load the model's code: it has no kernel 'absent'"));
  as.program.code = array_of(DType::U8, std::vector<char>(1000, 'x'));
  EXPECT_THAT([&] { as.model().prepare(); }, FailsWith("cannot load the model's code: invalid ELF header"));
}

}  // namespace
}  // namespace kiln::test
