// A compiled model, and the two parties that use it.
#pragma once

#include "handles.hpp"

namespace tenfold {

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

  // Each output, for all samples. Show neither them nor an error from here to the server.
  std::vector<std::vector<double>> decrypt(Source reply) const {
    const Handle<TenfoldOutputs, tenfold_outputs_free> found(
        call<TenfoldOutputs *>(tenfold_client_decrypt, get(), reply));
    std::vector<std::vector<double>> outputs(spec().info().outputs);
    for (size_t index = 0; index < outputs.size(); ++index) {
      const auto values = call<TenfoldPlain>(tenfold_outputs_view, found.get(), index);
      outputs[index].assign(values.reals, values.reals + values.count);
    }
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
