// Real arrays, through files in the current directory.
//
//   arrays encrypt   makes keys, and encrypts the numbers on standard input
//   arrays compute   with the public context, squares a linear function of each pair of them
//   arrays decrypt   prints the result

#include <iostream>
#include <iterator>
#include <tenfold.hpp>

using tenfold::Context;
using tenfold::File;

int main(int argc, char **argv) try {
  const std::string step = argc == 2 ? argv[1] : "";
  if (step == "encrypt") {
    const std::vector<double> values(std::istream_iterator<double>(std::cin), {});
    const auto context = Context::real(2, 20, 100);
    context.save(File("secret"));
    context.to_public().save(File("public"));
    context.encrypt(values, {values.size() / 2, 2}).save(File("x"));
  } else if (step == "compute") {
    const std::vector<double> weights{0.5, -1, 2, 0.25, 1.5, -0.75};
    const auto x = Context::load(File("public")).load_array(File("x"));
    const auto linear = x.matmul(weights, 2, 3) + 1.0;
    (linear * linear).save(File("y"));
  } else if (step == "decrypt") {
    const auto context = Context::load(File("secret"));
    std::cout.precision(17);
    for (double value : context.decrypt_reals(context.load_array(File("y"))))
      std::cout << value << '\n';
  } else {
    std::cerr << "usage: arrays encrypt|compute|decrypt\n";
    return 2;
  }
} catch (const tenfold::Error &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
