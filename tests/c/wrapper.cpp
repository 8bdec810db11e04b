// What the examples leave out of the C++ wrapper. It takes a model of 6 inputs and 3 outputs, and
// the stored model of a table.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tenfold.hpp>

#define EXPECT(...) \
  if (!(__VA_ARGS__)) std::printf("line %d failed\n", __LINE__), std::exit(1)

using namespace tenfold;
using Whole = std::vector<int64_t>;
using Reals = std::vector<double>;

template <class Work>
static bool fails(TenfoldStatus status, const char *text, Work work) {
  try {
    work();
  } catch (const Error &error) {
    return error.status == status && std::strstr(error.what(), text);
  }
  return false;
}

static void arrays() {
  const auto context = Context::exact(1, 1000);
  auto x = context.encrypt(Whole{1, -2, 3, 4});
  const auto y = -x - x * Whole{2} + x.take({3, 2, 1, 0});
  EXPECT(context.decrypt_integers(y).words == Whole{1, 9, -11, -11});
  EXPECT(y.reshape({2, 2}).shape() == Shape{2, 2} && y.sum().shape().empty());

  const auto square = x.reshape({2, 2});
  const auto weights = context.prepare(Whole{0, 1, 2, 0}, {2, 2});
  const auto both = concatenate({square.matmul(weights), matmul(weights, square)}, 1);
  EXPECT(context.decrypt_integers(both.sum({0})).words == Whole{4, 4, 5, 0});
  const auto turned = square.transpose({1, 0}).slice(1, 1, -1, 2).cumsum(0);
  EXPECT(context.decrypt_integers(turned).words == Whole{3, 1, 7, -1});
  EXPECT(context.decrypt_integers(square.conv2d(weights)).words == Whole{4});

  // A copy outlives its original, and an array its context.
  const auto locked = lock(context.to_bytes(), "several words");
  EXPECT(fails(TENFOLD_STATUS_FORMAT, "locked", [&] { Context::load(locked); }));
  EXPECT(Context::load(unlock(locked, "several words")).decrypt_integers(x).words[1] == -2);
  auto copy = Context::load(context.to_public(true).to_bytes()).load_array(x.to_bytes());
  const auto moved = std::move(x);
  EXPECT(context.decrypt_integers(copy * moved).words == Whole{1, 4, 9, 16});
  EXPECT(fails(TENFOLD_STATUS_ARGUMENT, "null", [&] { x.sum(); }));
  EXPECT(fails(TENFOLD_STATUS_DEPTH, "depth 2", [&] { copy * copy * copy; }));
  EXPECT(fails(TENFOLD_STATUS_ARGUMENT, "width", [&] { context.decrypt_integers(y, SIZE_MAX); }));

  const auto real = Context::real(1, 20, 10);
  EXPECT(std::abs(real.decrypt_reals(real.encrypt(Reals{3}) * 0.5 + 1)[0] - 2.5) < 1e-5);

  const auto image = real.with_tiles(false).encrypt(Reals{1, 2, 3, 6}, {2, 2});
  const auto means = image.mean({1, 0}) + image.avg_pool2d(2, 2, {{2, 2}, {0, 0}});
  EXPECT(std::abs(real.decrypt_reals(means)[0] - 6) < 1e-5);

  const auto wide = Context::wide(0, {0, 256}, 1);
  const Whole words{5, 1, -1, -1};
  const auto found = wide.decrypt_integers(wide.encrypt(Plain(words.data(), 2, 1, 2)), 2);
  EXPECT(found.words == words && found.decimals == 1);
}

static void models(const char *path) {
  const auto model = Model::load(File(path));
  const auto spec = Spec::load(model.spec().to_bytes());
  const auto client = Client::load(Client(spec).to_bytes());
  EXPECT(client.public_key().size() > 0 && spec.output(0).tensor.count == 3);

  const Server server(model, client.evaluation_keys());
  const Reals twice(12, 0.5);
  const auto y = client.decrypt(server.run(client.encrypt({twice}, 2)));
  EXPECT(y.size() == 1 && y[0].size() == 6);
  EXPECT(std::abs(y[0][0] - y[0][3]) <= 2 * spec.output(0).tolerance);
  EXPECT(fails(TENFOLD_STATUS_SHAPE, "12 values", [&] { client.encrypt({twice}, 3); }));
}

// scikit-learn's results are in the expected.json beside the model.
static void tables(const char *path) {
  const auto model = Model::load(File(path));
  const Client client(model.spec());
  EXPECT(client.spec().table().columns == 2 && client.spec().column(1) == "arm");
  EXPECT(client.spec().classes() == std::vector<Label>{std::string("high"), std::string("low")});

  const Server server(model, client.evaluation_keys());
  const Reals dose{NAN, 6.280845}, short_dose{1};
  const std::vector<const char *> arm{"b", "c"};
  auto results = client.results(server.run(client.encrypt_table({{"dose", dose}, {"arm", arm}})));
  EXPECT(results.shape() == std::vector<size_t>{2, 2});
  EXPECT(std::abs(results.reals()[0] - 0.973) < 0.03 && std::abs(results.reals()[2] - 0.901) < 0.03);
  EXPECT(results.labels() == std::vector<Label>(2, std::string("high")));
  EXPECT(fails(TENFOLD_STATUS_UNSUPPORTED, "reals", [&] { results.labels(0); }));
  EXPECT(fails(TENFOLD_STATUS_SHAPE, "one length", [&] {
    client.encrypt_table({{"dose", short_dose}, {"arm", arm}});
  }));
}

int main(int, char **argv) {
  set_num_threads(2);
  arrays();
  models(argv[1]);
  tables(argv[2]);
}
