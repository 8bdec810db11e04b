// A compiled model, and the two parties that use it.
#pragma once

#include <variant>

#include "handles.hpp"

namespace tenfold {

// An argument: a table's column, with a null name if it has none. It borrows, as a Source does.
struct Column : TenfoldColumn {
  Column(const char *title, const std::vector<double> &cells)
      : TenfoldColumn{title, cells.data(), nullptr, nullptr, nullptr}, rows(cells.size()) {}
  Column(const char *title, const std::vector<float> &cells)
      : TenfoldColumn{title, nullptr, cells.data(), nullptr, nullptr}, rows(cells.size()) {}
  // A null pointer is a gap.
  Column(const char *title, const std::vector<const char *> &cells)
      : TenfoldColumn{title, nullptr, nullptr, cells.data(), nullptr}, rows(cells.size()) {}
  Column(const char *title, const std::vector<TenfoldValue> &cells)
      : TenfoldColumn{title, nullptr, nullptr, nullptr, cells.data()}, rows(cells.size()) {}
  size_t rows;
};

using Label = std::variant<int64_t, double, std::string>;

inline Label to_label(const TenfoldValue &value) {
  if (value.kind == TENFOLD_VALUE_TEXT) return std::string(value.text.data, value.text.size);
  return value.kind == TENFOLD_VALUE_INTEGER ? Label(value.integer) : Label(value.real);
}

// What a client has decrypted. Values are in row-major order, for all samples.
class Results : public Handle<TenfoldOutputs, tenfold_outputs_free> {
 public:
  using Handle::Handle;
  size_t size() const { return call<TenfoldOutputsInfo>(tenfold_outputs_info, get()).results; }
  std::vector<size_t> shape(size_t index = 0) const {
    const auto found = call<TenfoldResult>(tenfold_outputs_result, get(), index);
    return std::vector<size_t>(found.shape, found.shape + found.rank);
  }
  std::vector<double> reals(size_t index = 0) const {
    const auto found = call<TenfoldPlain>(tenfold_outputs_view, get(), index);
    return std::vector<double>(found.reals, found.reals + found.count);
  }
  // What a scikit-learn classifier's predict gives.
  std::vector<Label> labels() const {
    return copied(call<TenfoldResult>(tenfold_outputs_labels, get()));
  }
  // A result that holds labels itself, as an ONNX classifier's does.
  std::vector<Label> labels(size_t index) const {
    return copied(call<TenfoldResult>(tenfold_outputs_result, get(), index));
  }

 private:
  static std::vector<Label> copied(const TenfoldResult &found) {
    if (!found.labels) throw Error(TENFOLD_STATUS_UNSUPPORTED, "this result holds reals. Use reals.");
    std::vector<Label> all;
    for (size_t at = 0; at < found.count; ++at) all.push_back(to_label(found.labels[at]));
    return all;
  }
};

// The pointers in what it returns last as long as it does.
class Spec : public Storable<TenfoldSpec, tenfold_spec_free, tenfold_spec_store> {
 public:
  using Storable::Storable;
  static Spec load(Source source) { return Spec(call<TenfoldSpec *>(tenfold_spec_load, source)); }

  TenfoldSpecInfo info() const { return call<TenfoldSpecInfo>(tenfold_spec_info, get()); }
  TenfoldInputInfo input(size_t index) const {
    return call<TenfoldInputInfo>(tenfold_spec_input, get(), index);
  }
  TenfoldOutputInfo output(size_t index) const {
    return call<TenfoldOutputInfo>(tenfold_spec_output, get(), index);
  }
  TenfoldTableInfo table() const { return call<TenfoldTableInfo>(tenfold_spec_table, get()); }
  std::string column(size_t index) const {
    const auto name = call<TenfoldText>(tenfold_spec_column, get(), index);
    return std::string(name.data, name.size);
  }
  std::vector<Label> classes() const {
    std::vector<Label> all;
    for (size_t index = 0; index < table().classes; ++index) {
      all.push_back(to_label(call<TenfoldValue>(tenfold_spec_class, get(), index)));
    }
    return all;
  }
};

class Model : public Handle<TenfoldModel, tenfold_model_free> {
 public:
  using Handle::Handle;
  static Model load(Source source) {
    return Model(call<TenfoldModel *>(tenfold_model_load, source));
  }
  Spec spec() const { return Spec(call<TenfoldSpec *>(tenfold_model_spec, get())); }
};

// Storing it writes the secret key. For `raw`, see tenfold_client_new.
class Client : public Storable<TenfoldClient, tenfold_client_free, tenfold_client_store> {
 public:
  using Storable::Storable;
  explicit Client(const Spec &spec, bool raw = false)
      : Client(call<TenfoldClient *>(tenfold_client_new, spec.get(), raw)) {}
  static Client load(Source source, bool raw = false) {
    return Client(call<TenfoldClient *>(tenfold_client_load, source, raw));
  }

  Spec spec() const { return Spec(call<TenfoldSpec *>(tenfold_client_spec, get())); }
  Bytes public_key() const { return written(tenfold_client_public_key, get()); }
  Bytes evaluation_keys() const { return written(tenfold_client_evaluation_keys, get()); }
  void evaluation_keys(const File &file) const {
    check(tenfold_client_evaluation_keys(get(), file.path.c_str(), nullptr));
  }

  // Each of the model's inputs holds the values of all the samples.
  Bytes encrypt(const std::vector<Plain> &inputs, size_t samples) const {
    const std::vector<TenfoldPlain> plain(inputs.begin(), inputs.end());
    return written(tenfold_client_encrypt, get(), plain.data(), plain.size(), samples);
  }

  Bytes encrypt_table(const std::vector<Column> &table) const {
    const size_t rows = table.empty() ? 0 : table[0].rows;
    for (const auto &column : table) {
      if (column.rows == rows) continue;
      throw Error(TENFOLD_STATUS_SHAPE, "the columns are not of one length. Give one value a row.");
    }
    const std::vector<TenfoldColumn> columns(table.begin(), table.end());
    return written(tenfold_client_encrypt_table, get(), columns.data(), columns.size(), rows);
  }

  // Show neither the results nor an error from here to the server.
  Results results(Source reply) const {
    return Results(call<TenfoldOutputs *>(tenfold_client_decrypt, get(), reply));
  }

  // The reals of each of those results.
  std::vector<std::vector<double>> decrypt(Source reply) const {
    const auto found = results(reply);
    std::vector<std::vector<double>> outputs;
    for (size_t index = 0; index < found.size(); ++index) outputs.push_back(found.reals(index));
    return outputs;
  }
};

class Server : public Handle<TenfoldServer, tenfold_server_free> {
 public:
  Server(const Model &model, Source evaluation_keys)
      : Handle(call<TenfoldServer *>(tenfold_server_new, model.get(), evaluation_keys)) {}
  Bytes run(Source request) const { return written(tenfold_server_run, get(), request); }
};

}  // namespace tenfold
