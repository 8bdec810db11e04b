//! How long one bootstrap takes on one thread, with its keys coming from main memory.

use std::time::Instant;

use tenfold_base::{Result, threads};
use tenfold_ring::Backend;

use crate::aligned::Aligned;
use crate::fourier::Fourier;
use crate::kernels::{Kernel, ROW_GROUP};
use crate::params::DEGREE_BITS;
use crate::{Decomposition, Shape};

/// About the size of the default bootstrapping key, and more than most caches hold.
const TRIAL_BYTES: usize = 64 << 20;

/// All in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CostModel {
    /// An FFT, for each `N log2 N`, at each degree from 256 up. Larger ones spill out of caches.
    pub transform: [f64; 9],
    /// Reading and multiplying by one coefficient of the bootstrapping key.
    pub product: f64,
    /// Reading and multiplying by one word of the switching key.
    pub switch: f64,
}

impl Default for CostModel {
    /// Rounded from a calibration with AVX2. It is fixed, so defaults are the same on every CPU.
    fn default() -> Self {
        let transform = [0.1, 0.08, 0.08, 0.08, 0.08, 0.09, 0.09, 0.11, 0.12];
        Self { transform, product: 0.6, switch: 0.35 }
    }
}

/// The work in one step of blind rotation: that of the transforms, and that of the products.
fn step_work(shape: &Shape) -> (f64, f64) {
    let transforms = shape.rows() + shape.glwe_dimension + 1;
    ((transforms * shape.degree * shape.degree.ilog2() as usize) as f64, shape.ggsw_len() as f64)
}

/// The median nanoseconds of `work`, over two passes from 0 to `count`. Each call is short, so other
/// load on the machine interrupts few of them.
fn median_time(count: usize, mut work: impl FnMut(usize)) -> Result<f64> {
    threads::checkpoint()?;
    let time = |index| {
        let start = Instant::now();
        work(index % count);
        start.elapsed()
    };
    let mut times: Vec<_> = (0..2 * count).map(time).collect();
    Ok(times.select_nth_unstable(count).1.as_secs_f64() * 1e9)
}

/// Times a step of blind rotation, and returns that time with the step's work.
fn time_step(kernel: Kernel, key: &[f64], k: usize, degree: usize) -> Result<(f64, (f64, f64))> {
    let bootstrap = Decomposition { base_bits: 20, levels: 1 };
    let shape = Shape { lwe_dimension: 0, glwe_dimension: k, degree, bootstrap, switch: bootstrap };
    let plan = Fourier::new(degree, kernel);
    let mut accumulator = Aligned::zeros(shape.accumulator_len());
    let mut scratch = Aligned::zeros(shape.scratch_len());
    let steps: Vec<_> = key.chunks_exact(shape.ggsw_len()).collect();
    let time = median_time(steps.len() - 1, |i| {
        let keys = (steps[i], steps[i + 1]);
        plan.cmux(&shape, keys, &mut accumulator, 37 * i % degree, &mut scratch);
    })?;
    Ok((time, step_work(&shape)))
}

impl CostModel {
    /// Times the kernels on this CPU, in under a second.
    pub fn calibrate() -> Result<Self> {
        let kernel = Kernel::new(Backend::current()?);
        let mut key = Aligned::zeros(TRIAL_BYTES / size_of::<f64>());
        key.fill(1.0);

        // Two shapes of one degree that mix the two kinds of work differently tell them apart.
        let (narrow, narrow_work) = time_step(kernel, &key, 1, 1024)?;
        let (wide, wide_work) = time_step(kernel, &key, 4, 1024)?;
        let ratio = wide_work.0 / narrow_work.0;
        let product = (wide - ratio * narrow) / (wide_work.1 - ratio * narrow_work.1);
        // On a busy machine the difference can be anything.
        let product = product.max(0.0).min(0.8 * narrow / narrow_work.1);

        let mut transform = [0.0; 9];
        for (cost, bits) in transform.iter_mut().zip(DEGREE_BITS) {
            let (time, work) = time_step(kernel, &key, 1, 1 << bits)?;
            *cost = (time - product * work.1).max(0.2 * time) / work.0;
        }

        let (words, mut sum) = (bytemuck::cast_slice::<f64, u32>(&key), Aligned::zeros(1024));
        let blocks: Vec<_> = words.chunks_exact(64 * sum.len()).collect();
        let switch = median_time(blocks.len(), |i| {
            for rows in blocks[i].chunks_exact(ROW_GROUP * sum.len()) {
                kernel.subtract_rows(&mut sum, rows, std::hint::black_box([3; ROW_GROUP]));
            }
        })?;
        Ok(Self { transform, product, switch: switch / blocks[0].len() as f64 })
    }

    pub fn seconds(&self, shape: &Shape) -> f64 {
        let index = shape.degree.max(1).ilog2().saturating_sub(*DEGREE_BITS.start()).min(8);
        let (transforms, products) = step_work(shape);
        let step = self.transform[index as usize] * transforms + self.product * products;
        let switch = self.switch * (shape.switch_rows() * shape.switch_row_len()) as f64;
        (shape.lwe_dimension as f64 * step + switch) / 1e9
    }
}
