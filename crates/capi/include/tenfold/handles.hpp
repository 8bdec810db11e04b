// Errors, ownership and bytes.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "../tenfold.h"

namespace tenfold {

class Error : public std::runtime_error {
 public:
  Error(TenfoldStatus status, const char *text) : std::runtime_error(text), status(status) {}
  TenfoldStatus status;
};

inline void check(TenfoldStatus status) {
  if (status != TENFOLD_STATUS_OK) throw Error(status, tenfold_last_error());
}

inline void set_num_threads(uint32_t count) { check(tenfold_set_num_threads(count)); }

// What `function` writes to its last argument.
template <class Result, class Function, class... Arguments>
Result call(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

// Handles never change, so copies share one, and the last frees it.
template <class Raw, void (*Free)(Raw *)>
class Handle {
 public:
  explicit Handle(Raw *owned) : raw_(owned, Free) {}
  const Raw *get() const { return raw_.get(); }

 private:
  std::shared_ptr<Raw> raw_;
};

class Bytes : public Handle<TenfoldBytes, tenfold_bytes_free> {
 public:
  using Handle::Handle;
  const uint8_t *data() const { return tenfold_bytes_view(get()).data; }
  size_t size() const { return tenfold_bytes_view(get()).size; }
};

struct File {
  explicit File(std::string path) : path(std::move(path)) {}
  std::string path;
};

// An argument to read from. It borrows, so it must not outlive what it was made from.
struct Source : TenfoldSource {
  Source(const void *start, size_t length)
      : TenfoldSource{static_cast<const uint8_t *>(start), length, nullptr} {}
  Source(const Bytes &bytes) : Source(bytes.data(), bytes.size()) {}
  Source(const std::vector<uint8_t> &bytes) : Source(bytes.data(), bytes.size()) {}
  Source(const File &file) : TenfoldSource{nullptr, 0, file.path.c_str()} {}
};

template <class Function, class... Arguments>
Bytes written(Function function, Arguments... arguments) {
  return Bytes(call<TenfoldBytes *>(function, arguments..., nullptr));
}

// What to_bytes gave, under a passphrase.
inline Bytes lock(const Bytes &stored, const std::string &passphrase) {
  return written(tenfold_lock, stored.get(), passphrase.c_str());
}
inline void lock(const Bytes &stored, const std::string &passphrase, const File &file) {
  check(tenfold_lock(stored.get(), passphrase.c_str(), file.path.c_str(), nullptr));
}
inline Bytes unlock(Source locked, const std::string &passphrase) {
  return Bytes(call<TenfoldBytes *>(tenfold_unlock, locked, passphrase.c_str()));
}

template <class Raw, void (*Free)(Raw *),
          TenfoldStatus (*Store)(const Raw *, const char *, TenfoldBytes **)>
class Storable : public Handle<Raw, Free> {
 public:
  using Handle<Raw, Free>::Handle;
  Bytes to_bytes() const { return written(Store, this->get()); }
  void save(const File &file) const { check(Store(this->get(), file.path.c_str(), nullptr)); }
};

// An argument of plain values. It borrows, as a Source does.
struct Plain : TenfoldPlain {
  Plain(const double *values, size_t length) : TenfoldPlain{values, nullptr, length, 0, 0} {}
  Plain(const std::vector<double> &values) : Plain(values.data(), values.size()) {}
  Plain(const int64_t *words, size_t length, uint32_t places = 0, size_t words_each = 1)
      : TenfoldPlain{nullptr, words, length, words_each, places} {}
  Plain(const std::vector<int64_t> &values, uint32_t places = 0)
      : Plain(values.data(), values.size(), places) {}
};

}  // namespace tenfold
