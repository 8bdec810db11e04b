// Contexts and encrypted arrays.
#pragma once

#include <algorithm>

#include "handles.hpp"

namespace tenfold {

using Shape = std::vector<size_t>;

// Plain weights that keep the plans and plaintexts made from them.
using Prepared = Handle<TenfoldPrepared, tenfold_prepared_free>;

class Array : public Storable<TenfoldArray, tenfold_array_free, tenfold_array_store> {
 public:
  using Storable::Storable;

  TenfoldArrayInfo info() const { return call<TenfoldArrayInfo>(tenfold_array_info, get()); }
  Shape shape() const {
    const auto found = info();
    return Shape(found.shape, found.shape + found.rank);
  }

  Array operator-() const { return then(tenfold_array_negate); }
  Array operator+(const Array &other) const { return then(tenfold_array_add, other.get()); }
  Array operator-(const Array &other) const { return then(tenfold_array_subtract, other.get()); }
  Array operator*(const Array &other) const { return then(tenfold_array_multiply, other.get()); }
  Array operator+(Plain values) const { return then(tenfold_array_add_plain, values); }
  Array operator*(Plain values) const { return then(tenfold_array_multiply_plain, values); }
  Array operator+(double value) const { return *this + Plain(&value, 1); }
  Array operator*(double value) const { return *this * Plain(&value, 1); }

  Array sum() const { return then(tenfold_array_sum); }
  Array matmul(Plain matrix, size_t rows, size_t columns) const {
    return then(tenfold_array_matmul, matrix, rows, columns);
  }
  Array matmul(const Array &other) const {
    return then(tenfold_array_matmul_encrypted, other.get());
  }
  Array matmul(const Prepared &weights) const {
    return then(tenfold_array_matmul_prepared, weights.get());
  }
  Array conv2d(const Prepared &kernels, TenfoldSliding sliding = {{1, 1}, {0, 0}}) const {
    return then(tenfold_array_conv2d, kernels.get(), sliding);
  }
  Array avg_pool2d(size_t rows, size_t columns, TenfoldSliding sliding) const {
    return then(tenfold_array_avg_pool2d, rows, columns, sliding);
  }
  Array sum(const Shape &axes) const {
    return then(tenfold_array_sum_axes, axes.data(), axes.size());
  }
  Array mean(const Shape &axes) const {
    return then(tenfold_array_mean_axes, axes.data(), axes.size());
  }
  Array cumsum(size_t axis) const { return then(tenfold_array_cumsum, axis); }
  Array transpose(const Shape &axes) const {
    return then(tenfold_array_transpose, axes.data(), axes.size());
  }
  Array slice(size_t axis, ptrdiff_t start, ptrdiff_t step, size_t length) const {
    return then(tenfold_array_slice, axis, start, step, length);
  }
  Array take(const std::vector<size_t> &places) const {
    return then(tenfold_array_take, places.data(), places.size());
  }
  Array reshape(const Shape &axes) const {
    return then(tenfold_array_reshape, axes.data(), axes.size());
  }

 private:
  template <class Function, class... Arguments>
  Array then(Function function, Arguments... arguments) const {
    return Array(call<TenfoldArray *>(function, get(), arguments...));
  }
};

inline Array matmul(const Prepared &weights, const Array &array) {
  return Array(call<TenfoldArray *>(tenfold_prepared_matmul, weights.get(), array.get()));
}

inline Array concatenate(const std::vector<Array> &parts, size_t axis) {
  std::vector<const TenfoldArray *> raw;
  for (const auto &part : parts) raw.push_back(part.get());
  return Array(call<TenfoldArray *>(tenfold_array_concatenate, raw.data(), raw.size(), axis));
}

// Decrypted integers, in units of their last decimal.
struct Integers {
  std::vector<int64_t> words;
  uint32_t decimals;
};

// Storing one that has the secret key writes that key.
class Context : public Storable<TenfoldContext, tenfold_context_free, tenfold_context_store> {
 public:
  using Storable::Storable;

  static Context real(uint32_t depth, uint32_t precision, double bound, uint64_t shares = 0) {
    return made(tenfold_context_new_real, depth, precision, bound, shares);
  }
  static Context bootstrapped(uint32_t levels, uint32_t precision, double bound) {
    return made(tenfold_context_new_bootstrapped, levels, precision, bound, uint64_t{0});
  }
  // The bound is in units of the last decimal.
  static Context exact(uint32_t depth, uint64_t bound, uint32_t decimals = 0) {
    return made(tenfold_context_new_exact, depth, &bound, size_t{1}, decimals);
  }
  // For a bound of several words, lowest first.
  static Context wide(uint32_t depth, const std::vector<uint64_t> &bound, uint32_t decimals = 0) {
    return made(tenfold_context_new_exact, depth, bound.data(), bound.size(), decimals);
  }
  static Context load(Source source) { return made(tenfold_context_load, source); }

  Context to_public(bool only_used = false) const {
    return made(tenfold_context_to_public, get(), only_used);
  }

  Context with_tiles(bool tiles) const { return made(tenfold_context_with_tiles, get(), tiles); }

  Prepared prepare(Plain values, const Shape &shape, size_t memory = size_t{1} << 30) const {
    return Prepared(call<TenfoldPrepared *>(tenfold_context_prepare, get(), values, shape.data(),
                                            shape.size(), memory));
  }

  Array encrypt(Plain values) const { return encrypt(values, {values.count}); }
  Array encrypt(Plain values, const Shape &shape) const {
    return Array(
        call<TenfoldArray *>(tenfold_context_encrypt, get(), values, shape.data(), shape.size()));
  }
  Array load_array(Source source) const {
    return Array(call<TenfoldArray *>(tenfold_array_load, get(), source));
  }

  // Unless `share` is set, show the values to nobody who holds the encrypted array.
  std::vector<double> decrypt_reals(const Array &array, bool share = false) const {
    std::vector<double> values(array.info().count);
    check(tenfold_context_decrypt_reals(get(), array.get(), share, values.size(), values.data()));
    return values;
  }
  Integers decrypt_integers(const Array &array, size_t width = 1) const {
    const size_t count = array.info().count;
    const size_t room = count * std::clamp<size_t>(width, 1, TENFOLD_MAX_WIDTH);
    Integers found{std::vector<int64_t>(room), 0};
    check(tenfold_context_decrypt_integers(get(), array.get(), count, width, found.words.data(),
                                           &found.decimals));
    return found;
  }

 private:
  template <class Function, class... Arguments>
  static Context made(Function function, Arguments... arguments) {
    return Context(call<TenfoldContext *>(function, arguments...));
  }
};

}  // namespace tenfold
