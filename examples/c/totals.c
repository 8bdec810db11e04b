// Plain C, with no secret key: adds up encrypted prices and their tax, to the last decimal.
//
//   totals CONTEXT PRICES TOTAL

#include <stdio.h>
#include <tenfold.h>

int main(int argc, char **argv) {
  if (argc != 4) {
    fputs("usage: totals CONTEXT PRICES TOTAL\n", stderr);
    return 2;
  }
  const int64_t percent = 119;
  const TenfoldPlain with_tax = {.integers = &percent, .count = 1, .decimals = 2};
  TenfoldContext *context = NULL;
  TenfoldArray *prices = NULL, *net = NULL, *gross = NULL;

  // Success is zero, so this stops at the first failure.
  const bool failed = tenfold_context_load((TenfoldSource){.path = argv[1]}, &context) ||
                      tenfold_array_load(context, (TenfoldSource){.path = argv[2]}, &prices) ||
                      tenfold_array_sum(prices, &net) ||
                      tenfold_array_multiply_plain(net, with_tax, &gross) ||
                      tenfold_array_store(gross, argv[3], NULL);
  if (failed) fprintf(stderr, "%s\n", tenfold_last_error());

  tenfold_array_free(gross);
  tenfold_array_free(net);
  tenfold_array_free(prices);
  tenfold_context_free(context);
  return failed;
}
