//! Layouts and contractions in the container.

use tenfold_base::container::{Reader, Writer};
use tenfold_base::{Error, ErrorKind, Result, ensure, memory, proto};

use super::allowance::Allowance;
use super::axis::{Axis, Digit};
use super::layout::MAX_AXES;
use super::lowering::Lowering;
use super::weights::Values;
use super::{Contraction, Placed, Placement, TensorLayout, Weights, Window};
use crate::linear::{LinearPlan, Source};

const WEIGHTS_PER_MESSAGE: usize = 1 << 18;
/// Each digit at least doubles the positions.
const MAX_DIGITS: usize = 64;

fn narrowed(numbers: impl IntoIterator<Item = usize>) -> Vec<u32> {
    numbers.into_iter().map(|number| number as u32).collect()
}

/// What a check found wrong with stored numbers is a fault of the file.
fn stored<T>(result: Result<T>) -> Result<T> {
    result.map_err(|error| match error.kind() {
        ErrorKind::Shape => Error::malformed("a tensor does not fit its layout or its weights"),
        ErrorKind::Memory if matches!(error, Error::Other { .. }) => {
            Error::malformed("a matrix takes more planning than its size allows")
        }
        _ => error,
    })
}

impl TensorLayout {
    /// All but the number of slots, which the ring gives.
    pub fn to_proto(&self) -> proto::TensorLayout {
        let digits = || self.axes.iter().flat_map(|axis| &axis.digits).chain(&self.replicas);
        proto::TensorLayout {
            shape: narrowed(self.shape()),
            digits: narrowed(self.axes.iter().map(|axis| axis.digits.len())),
            firsts: narrowed(self.axes.iter().map(|axis| axis.first)),
            steps: self.axes.iter().map(|axis| axis.step as i32).collect(),
            lengths: narrowed(digits().map(|digit| digit.length)),
            strides: narrowed(digits().map(|digit| digit.stride)),
            origin: self.origin as u32,
            size: self.size as u32,
        }
    }

    /// Checks an untrusted layout, in time that does not depend on its size.
    pub fn from_proto(message: Option<&proto::TensorLayout>, slots: usize) -> Result<Self> {
        let message = message.ok_or_else(|| Error::malformed("a layout is missing"))?;
        let proto::TensorLayout { shape, digits, firsts, steps, lengths, strides, .. } = message;
        ensure!(
            shape.len() <= MAX_AXES
                && [digits.len(), firsts.len(), steps.len()] == [shape.len(); 3]
                && lengths.len() == strides.len()
                && lengths.len() <= MAX_DIGITS
                && memory::sum(digits.iter().map(|&count| count as usize)) <= lengths.len(),
            malformed,
            "a layout's lists do not agree"
        );
        let digit = |(&l, &s): (&u32, &u32)| Digit { length: l as usize, stride: s as usize };
        let mut all = lengths.iter().zip(strides).map(digit);
        let axes = Vec::from_iter((0..shape.len()).map(|a| Axis {
            length: shape[a] as usize,
            first: firsts[a] as usize,
            step: steps[a] as isize,
            digits: all.by_ref().take(digits[a] as usize).collect(),
        }));
        let replicas = Vec::from_iter(all);
        ensure!(
            replicas.is_sorted_by_key(|digit| digit.stride)
                && axes.iter().all(|axis| axis.length > 1 || *axis == Axis::new(axis.length, [])),
            malformed,
            "a layout's digits are out of order"
        );
        let (origin, size) = (message.origin as usize, message.size as usize);
        stored(Self { axes, replicas, origin, size, slots }.checked())
    }
}

impl Window {
    fn to_proto(self) -> proto::Window {
        proto::Window {
            taps: self.taps as u32,
            stride: self.stride as i32,
            dilation: self.dilation as i32,
            offset: self.offset as i32,
            weights_per_output: self.weights_per_output as u32,
            weights_per_tap: self.weights_per_tap as u32,
        }
    }

    fn from_proto(message: &proto::Window, inputs: usize, outputs: usize) -> Self {
        Self {
            inputs,
            outputs,
            taps: message.taps as usize,
            stride: message.stride as isize,
            dilation: message.dilation as isize,
            offset: message.offset as isize,
            weights_per_output: message.weights_per_output as usize,
            weights_per_tap: message.weights_per_tap as usize,
        }
    }
}

fn write_values<V: Copy, const N: usize>(
    writer: &mut Writer,
    values: &[V],
    to_bytes: impl Fn(V) -> [u8; N],
) -> Result<()> {
    values.chunks(WEIGHTS_PER_MESSAGE).try_for_each(|chunk| {
        let packed = Vec::from_iter(chunk.iter().map(|&value| to_bytes(value))).into_flattened();
        writer.put(&proto::PackedWeights { packed })
    })
}

/// The array grows only as its bytes arrive.
fn read_values<V, const N: usize>(
    reader: &mut Reader,
    count: usize,
    from_bytes: impl Fn([u8; N]) -> V,
) -> Result<Vec<V>> {
    let mut values = Vec::new();
    while values.len() < count {
        let proto::PackedWeights { packed } = reader.take()?;
        let (chunk, rest) = packed.as_chunks();
        ensure!(
            rest.is_empty() && (1..=count - values.len()).contains(&chunk.len()),
            malformed,
            "a matrix has the wrong number of weights"
        );
        memory::reserve(&mut values, chunk.len())?;
        values.extend(chunk.iter().map(|&bytes| from_bytes(bytes)));
    }
    values.shrink_to_fit();
    Ok(values)
}

impl Placed<f64> {
    pub(crate) fn write(&self, writer: &mut Writer) -> Result<()> {
        let Contraction { windows, weights } = &self.contraction;
        writer.put(&proto::Contraction {
            input: Some(self.layouts[0].to_proto()),
            output: Some(self.layouts[1].to_proto()),
            windows: windows.iter().map(|window| window.to_proto()).collect(),
            zero_padded: self.zero_padded,
            input_folds: narrowed(self.folds[0].iter().copied()),
            output_folds: narrowed(self.folds[1].iter().copied()),
            baby_steps: self.baby_steps.clone(),
            weights: weights.count().unwrap_or(0) as u32,
            single: matches!(&weights.values, Values::Narrow(values) if !values.is_empty()),
            factor: weights.factor,
            padding: vec![0; self.price.saturating_sub(weights.bytes())],
        })?;
        match &weights.values {
            Values::Absent => Ok(()),
            Values::Narrow(values) => write_values(writer, values, f32::to_le_bytes),
            Values::Full(values) => write_values(writer, values, f64::to_le_bytes),
        }
    }

    pub(crate) fn read(reader: &mut Reader, degree: usize, chained: bool) -> Result<LinearPlan> {
        let message: proto::Contraction = reader.take()?;
        let input = &TensorLayout::from_proto(message.input.as_ref(), degree / 2)?;
        let output = &TensorLayout::from_proto(message.output.as_ref(), degree / 2)?;
        let placement =
            Placement { input, output, degree, chained, zero_padded: message.zero_padded };
        ensure!(message.windows.len() == input.axes.len(), malformed, "an axis has no window");
        let windows = message.windows.iter().zip(input.shape()).zip(output.shape());
        let windows = windows.map(|((window, from), to)| Window::from_proto(window, from, to));
        let weights = match (message.weights as usize, message.single) {
            (0, _) => Weights::ones(),
            (count, true) => Weights::narrow(read_values(reader, count, f32::from_le_bytes)?),
            (count, false) => Weights::new(read_values(reader, count, f64::from_le_bytes)?),
        };
        let weights = weights.scaled(message.factor);
        ensure!(weights.largest().is_finite(), malformed, "a weight is not finite");
        let (padding, paid) = (message.padding.len(), weights.bytes() + message.padding.len());
        let contraction = stored(Contraction { windows: windows.collect(), weights }.checked())?;

        let mut allowance = Allowance::of_bytes(paid);
        let folds = [message.input_folds, message.output_folds];
        let folding = folds.each_ref().map(|steps| !steps.is_empty());
        let lowering = Lowering::new(&contraction.windows, &placement, folding, &mut allowance);
        let lowering = stored(lowering)?
            .filter(|lowering| lowering.folds.clone().map(narrowed) == folds)
            .ok_or_else(|| Error::malformed("a matrix's folds do not match its windows"))?;
        let mut plan =
            stored(contraction.assemble(lowering, message.baby_steps, &placement, allowance))?;
        // A model's identifier is a hash of its bytes, so it must be written again as it was read.
        if let Source::Contraction(placed) = &mut plan.source {
            placed.price = if padding > 0 { paid } else { placed.price.min(paid) };
        }
        Ok(plan)
    }
}
