//! `tenfold._native`: conversions between Python and the crates, with no logic of its own.

mod advice;
mod arrays;
mod bootstrapping;
mod bundle;
mod calls;
mod checks;
mod columns;
mod compiling;
mod container;
mod context;
mod federated;
mod inference;
mod integers;
mod model_records;
mod noise;
mod operations;
mod pool;
mod products;
mod research;
mod seal;
mod seal_engines;
mod series;
mod settings;
mod steps;
mod storage;
mod tensors;
mod tfhe;
mod threshold;
mod vector;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[cfg(feature = "insecure-test-ring")]
    #[pymodule_export]
    use crate::bootstrapping::use_insecure_test_ring;
    #[pymodule_export]
    use crate::{
        arrays::{Array, Packing, room},
        bootstrapping::{BootstrapPlan, Figures, bootstrap_degrees},
        bundle::{Bundle, store_bundle},
        checks::{batch, decode, encode, ntt},
        compiling::{
            ChebyshevSeries, LinearPlan, Program, ProgramInput, ProgramOutput, RotationCounts,
            Sizes, Step, cost_seconds, prime_below, security_limits, transform_seconds,
        },
        container::{
            Envelope, Header, count_messages, describe_kind, is_secret_kind, read_envelope,
            read_header,
        },
        context::{Context, Ring},
        federated::{Aggregator, Encryptor, Mean, SharedKey},
        inference::{Client, Model, Server, Spec},
        integers::{Integer, IntegerArray, IntegerClientKey, IntegerServerKey},
        model_records::{
            InputInfo, MemoryParts, OutputInfo, Progress, Refusal, Results, StepSummary,
        },
        noise::Noise,
        operations::{Operation, Prepared},
        pool::Pool,
        products::{Product, ProductPlan, Selection},
        research::{Specimens, Testbed},
        seal::SealContext,
        seal_engines::{SealReals, SealResidues},
        series::{FourierSeries, Gains, Series, SeriesNode},
        settings::{backend, num_threads, set_num_threads, work_alone},
        steps::{Encoded, Fault, Finished, Steps, run_ending},
        storage::{is_locked, load, lock},
        tensors::{Contraction, PlanCount, TensorLayout, Weights, Window, count_plan},
        tfhe::{TfheCostModel, TfheParameters},
        threshold::{Party, ThresholdKey},
        vector::{Bounds, Vector},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const STEPS_VERSION: i64 = tenfold::steps::VERSION;
    #[pymodule_export]
    const MAX_BATCH: usize = tenfold_program::MAX_BATCH;
    #[pymodule_export]
    const MAX_TENSOR: usize = tenfold_program::MAX_TENSOR;
    #[pymodule_export]
    const FORMAT_VERSION: u16 = tenfold::storage::VERSION;
    #[pymodule_export]
    const HEADER_BYTES: usize = tenfold::storage::HEADER_BYTES;
    #[pymodule_export]
    const HEAD_BYTES: usize = tenfold::storage::HEAD_BYTES;

    #[pymodule_init]
    fn start(_module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::arrays::watch_memory();
        Ok(())
    }
}
