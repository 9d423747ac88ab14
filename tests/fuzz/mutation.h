#pragma once

#include <random>
#include <string>

namespace kiln::test {

// Few changes of bytes get past a parser's first checks. These know enough of a format to leave most of an
// input valid, and they favour the numbers at which arithmetic breaks.

using Generator = std::minstd_rand;
using Mutation = std::string (*)(std::string input, Generator& random);

std::string mutate_binary(std::string input, Generator& random);

/// Changes a number, a word or a line.
std::string mutate_text(std::string input, Generator& random);

/// Changes, drops or repeats one field at any depth, and keeps the lengths around it right.
std::string mutate_protobuf(std::string input, Generator& random);

}  // namespace kiln::test
