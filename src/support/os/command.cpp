#include "support/os/command.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

namespace kiln {

std::vector<std::string> command_line() {
  std::vector<std::string> words;
  std::ifstream file("/proc/self/cmdline");
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

std::filesystem::path command_path() { return reinterpret_cast<const char*>(getauxval(AT_EXECFN)); }

void set_environment_variable(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

void replace_process(const std::vector<std::string>& words) {
  std::vector<char*> argv;
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
}

}  // namespace kiln
