//! `tenfold._native`: conversions between Python and the crates, with no logic of its own.

mod advice;
mod arrays;
mod bootstrapping;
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
mod pool;
mod research;
mod seal;
mod seal_engines;
mod settings;
mod steps;
mod storage;
mod tfhe;
mod threshold;
mod vector;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::arrays::{Array, Packing, room};
    #[cfg(feature = "insecure-test-ring")]
    #[pymodule_export]
    use crate::bootstrapping::use_insecure_test_ring;
    #[pymodule_export]
    use crate::bootstrapping::{BootstrapPlan, Figures, bootstrap_degree};
    #[pymodule_export]
    use crate::checks::{batch, decode, encode, ntt};
    #[pymodule_export]
    use crate::compiling::{
        LinearPlan, Program, ProgramInput, ProgramOutput, RotationCounts, Step, chebyshev,
        cost_seconds, prime_below, security_limits, transform_seconds,
    };
    #[pymodule_export]
    use crate::container::{
        Envelope, Header, count_messages, describe_kind, is_secret_kind, read_envelope, read_header,
    };
    #[pymodule_export]
    use crate::context::{Context, Ring};
    #[pymodule_export]
    use crate::federated::{Aggregator, Encryptor, Mean, SharedKey};
    #[pymodule_export]
    use crate::inference::{Client, Model, Server, Spec};
    #[pymodule_export]
    use crate::integers::{Integer, IntegerArray, IntegerClientKey, IntegerServerKey};
    #[pymodule_export]
    use crate::model_records::{
        InputInfo, MemoryParts, OutputInfo, Progress, Refusal, Results, StepSummary,
    };
    #[pymodule_export]
    use crate::pool::Pool;
    #[pymodule_export]
    use crate::research::{Specimens, Testbed};
    #[pymodule_export]
    use crate::seal::SealContext;
    #[pymodule_export]
    use crate::seal_engines::{SealReals, SealResidues};
    #[pymodule_export]
    use crate::settings::{backend, num_threads, set_num_threads, work_alone};
    #[pymodule_export]
    use crate::steps::{Encoded, Fault, Finished, Steps, run_ending};
    #[pymodule_export]
    use crate::storage::{is_locked, load, lock};
    #[pymodule_export]
    use crate::tfhe::{TfheCostModel, TfheParameters};
    #[pymodule_export]
    use crate::threshold::{Party, ThresholdKey};
    #[pymodule_export]
    use crate::vector::{Bounds, Vector};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const NOISE_VARIANCE: f64 = tenfold_base::random::NOISE_VARIANCE;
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
