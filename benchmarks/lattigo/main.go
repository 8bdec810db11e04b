// Lattigo's bootstrap of 32,768 slots at its preset N16QP1546H192H32, for benchmarks/bootstrap.py.
// It prints one line of JSON.
package main

import (
	"encoding/json"
	"log"
	"math"
	"math/rand"
	"os"
	"syscall"
	"time"

	"github.com/tuneinsight/lattigo/v6/circuits/ckks/bootstrapping"
	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	"github.com/tuneinsight/lattigo/v6/schemes/ckks"
)

const runs = 2

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// User time alone, and not that of the page faults which its tight memory limit causes.
func userTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano())
}

func main() {
	preset := bootstrapping.N16QP1546H192H32
	params := must(ckks.NewParametersFromLiteral(preset.SchemeParams))
	tall := must(bootstrapping.NewParametersFromLiteral(params, preset.BootstrappingParams))
	secret := rlwe.NewKeyGenerator(params).GenSecretKeyNew()
	keys, _, err := tall.GenEvaluationKeys(secret)
	check(err)
	evaluator := must(bootstrapping.NewEvaluator(tall, keys))

	values, decoded := make([]float64, params.MaxSlots()), make([]float64, params.MaxSlots())
	for i := range values {
		values[i] = 2*rand.Float64() - 1
	}
	encoder, plain := ckks.NewEncoder(params), ckks.NewPlaintext(params, 0)
	check(encoder.Encode(values, plain))

	seconds, worst, levels := math.Inf(1), 0.0, 0
	for range runs {
		exhausted := must(rlwe.NewEncryptor(params, secret).EncryptNew(plain))
		start := userTime()
		fresh := must(evaluator.Bootstrap(exhausted))
		seconds, levels = min(seconds, (userTime()-start).Seconds()), fresh.Level()
		check(encoder.Decode(rlwe.NewDecryptor(params, secret).DecryptNew(fresh), decoded))
		for i := range values {
			worst = max(worst, math.Abs(decoded[i]-values[i]))
		}
	}
	check(json.NewEncoder(os.Stdout).Encode(map[string]any{
		"seconds": seconds, "error": worst, "levels": levels, "key_bytes": keys.BinarySize(),
	}))
}
