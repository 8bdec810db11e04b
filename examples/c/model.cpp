// Either party of a model, with its keys in files in the current directory. Requests and replies
// are bytes on the standard streams, as they would be on a socket.
//
//   model encrypt   makes keys, and a request from the numbers on standard input
//   model run       answers a request
//   model decrypt   prints the first output of a reply

#include <iostream>
#include <iterator>
#include <tenfold.hpp>

using tenfold::File;

static std::vector<uint8_t> receive() { return {std::istreambuf_iterator<char>(std::cin), {}}; }

static void send(const tenfold::Bytes &bytes) {
  std::cout.write(reinterpret_cast<const char *>(bytes.data()), bytes.size());
}

int main(int argc, char **argv) try {
  const std::string step = argc == 2 ? argv[1] : "";
  if (step == "encrypt") {
    const std::vector<double> values(std::istream_iterator<double>(std::cin), {});
    const auto spec = tenfold::Spec::load(File("spec"));
    const tenfold::Client client(spec);
    client.save(File("client"));
    client.evaluation_keys(File("keys"));
    send(client.encrypt({values}, values.size() / spec.input(0).tensor.count));
  } else if (step == "run") {
    const tenfold::Server server(tenfold::Model::load(File("model")), File("keys"));
    send(server.run(receive()));
  } else if (step == "decrypt") {
    const auto outputs = tenfold::Client::load(File("client")).decrypt(receive());
    std::cout.precision(17);
    for (double value : outputs[0]) std::cout << value << '\n';
  } else {
    std::cerr << "usage: model encrypt|run|decrypt\n";
    return 2;
  }
} catch (const tenfold::Error &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
