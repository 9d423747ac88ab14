#pragma once

namespace kiln::cli {

/// The `kiln` command. A wheel's is a script that calls this in the Python extension.
int main(int argc, char** argv);

}  // namespace kiln::cli
