//! A window together with the positions of its two axes, and how folds shorten it.

use tenfold_base::Result;

use super::Window;

/// One term of a contraction, or what some of the windows add to it.
#[derive(Clone, Copy, Default)]
pub(super) struct Term {
    pub input: u32,
    pub output: u32,
    pub weight: u32,
}

#[derive(Clone)]
pub(super) struct Leg {
    pub window: Window,
    /// What each index of the input adds to its position.
    pub inputs: Vec<u32>,
    pub outputs: Vec<u32>,
}

/// The one step that every pair has, if there is one.
fn common(mut steps: impl Iterator<Item = Option<usize>>) -> Option<usize> {
    let first = steps.next()??;
    steps.all(|step| step == Some(first)).then_some(first)
}

impl Leg {
    /// One term, which adds these positions.
    pub fn constant(input: usize, output: usize) -> Self {
        Self {
            window: Window::identity(1),
            inputs: vec![input as u32],
            outputs: vec![output as u32],
        }
    }

    /// How many terms it has at most.
    pub fn terms(&self) -> usize {
        self.window.outputs.saturating_mul(self.window.taps)
    }

    /// Whether all outputs read the same inputs.
    pub fn is_separable(&self) -> bool {
        self.window.stride == 0 || self.window.outputs <= 1
    }

    /// A separable leg as two: one with its taps alone, and one with its outputs alone.
    pub fn separated(&self) -> [Self; 2] {
        let (window, inputs, outputs) = (self.window, self.inputs.clone(), self.outputs.clone());
        let spread = Window::dense(1, window.outputs, window.weights_per_output, 0);
        [
            Self { window: Window { outputs: 1, ..window }, inputs, outputs: vec![0] },
            Self { window: spread, inputs: vec![0], outputs },
        ]
    }

    /// Drops every second tap, if the taps have one weight and one rotation of the input adds each
    /// to the tap before it. Returns that rotation. `step` gives it for two positions.
    pub fn halve_taps(&mut self, step: impl Fn(u32, u32) -> Option<usize>) -> Option<usize> {
        let (window, inputs) = (self.window, &self.inputs);
        let whole = || (0..window.outputs).all(|o| window.taps_of(o).len() == window.taps);
        if window.weights_per_tap != 0 || !window.taps.is_multiple_of(2) || !whole() {
            return None;
        }
        let at = |o, tap| inputs[window.input(o, tap) as usize];
        let outputs = if window.stride == 0 { window.outputs.min(1) } else { window.outputs };
        let pairs = (0..outputs).flat_map(|o| (0..window.taps).step_by(2).map(move |t| (o, t)));
        let step = common(pairs.map(|(o, tap)| step(at(o, tap), at(o, tap + 1))))?;
        self.window = Window { taps: window.taps / 2, dilation: window.dilation * 2, ..window };
        Some(step)
    }

    /// Drops every second output, if the outputs are equal and one rotation copies each to the
    /// next. Returns that rotation.
    pub fn halve_outputs(&mut self, step: impl Fn(u32, u32) -> Option<usize>) -> Option<usize> {
        let window = self.window;
        if window.stride != 0 || window.weights_per_output != 0 || !window.outputs.is_multiple_of(2)
        {
            return None;
        }
        let step = common(self.outputs.chunks(2).map(|pair| step(pair[1], pair[0])))?;
        self.outputs = self.outputs.iter().copied().step_by(2).collect();
        self.window.outputs /= 2;
        Some(step)
    }
}

/// Visits each sum of `start` and one term of every leg. Neighbouring outputs follow each other,
/// since they tend to lie on one diagonal.
pub(super) fn for_each_term(
    legs: &[Leg],
    start: Term,
    visit: &mut impl FnMut(Term) -> Result<()>,
) -> Result<()> {
    let Some((Leg { window, inputs, outputs }, rest)) = legs.split_first() else {
        return visit(start);
    };
    for tap in 0..window.taps {
        for o in window.outputs_of(tap) {
            let term = Term {
                input: start.input + inputs[window.input(o, tap) as usize],
                output: start.output + outputs[o],
                weight: start.weight + window.weight(o, tap) as u32,
            };
            if rest.is_empty() { visit(term) } else { for_each_term(rest, term, visit) }?;
        }
    }
    Ok(())
}
