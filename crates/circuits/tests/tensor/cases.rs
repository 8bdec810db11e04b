//! Random layouts and contractions, and references that share no code with the planner.

use tenfold_base::random::Stream;
use tenfold_circuits::linear::LinearPlan;
use tenfold_circuits::tensor::{Contraction, Digit, Placement, TensorLayout, Weights, Window};
use tenfold_ring::advance;

pub struct Dice(Stream);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Stream::keyed(&[17; 32], seed))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        let mut word = [0];
        self.0.fill(&mut word);
        (word[0] % limit as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn order(&mut self, count: usize) -> Vec<usize> {
        let mut order = Vec::from_iter(0..count);
        (1..count).for_each(|last| order.swap(last, self.below(last + 1)));
        order
    }

    /// Small integers, whose sums and products are exact.
    pub fn values(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| self.below(19) as f64 - 9.0).collect()
    }

    pub fn length(&mut self) -> usize {
        if self.one_in(60) { 0 } else { self.pick(&[1, 1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 8, 12]) }
    }
}

/// Every index into a shape, in row-major order.
pub fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![Vec::new()], |starts, &length| {
        starts
            .iter()
            .flat_map(|start| (0..length).map(move |i| [&start[..], &[i]].concat()))
            .collect()
    })
}

pub fn flat_index(index: &[usize], shape: &[usize]) -> usize {
    index.iter().zip(shape).fold(0, |flat, (i, length)| flat * length + i)
}

/// The digits of each axis and then those of the replicas, with their strides in any order.
pub fn random_digits(dice: &mut Dice, shape: &[usize], slots: usize) -> Vec<Vec<Digit>> {
    let padded = !dice.one_in(3);
    let mut digits = Vec::from_iter(shape.iter().map(|&length| {
        let (mut lengths, mut left) = (Vec::new(), length.max(1));
        while left > 2 && dice.one_in(2) {
            lengths.push(dice.pick(&[2, 2, 4, if padded { 2 } else { 3 }]));
            left = left.div_ceil(lengths[lengths.len() - 1]);
        }
        lengths.push(left);
        Vec::from_iter(lengths.into_iter().map(|length| Digit { length, stride: 0 }))
    }));
    let copies = dice.pick(&[1, 1, 1, 2, 3, 4]);
    digits.push(vec![Digit { length: copies, stride: 0 }]);
    let mut all = Vec::from_iter(digits.iter_mut().flatten());
    let (mut stride, fills_the_top) = (1, padded && dice.one_in(4));
    let mut top = None;
    for next in dice.order(all.len()) {
        let room = if padded { all[next].length.next_power_of_two() } else { all[next].length };
        if fills_the_top && top.is_none() && stride < slots && dice.one_in(2) {
            top = Some(Digit { length: slots / stride, stride });
            stride = slots;
        }
        all[next].stride = stride;
        stride *= room;
    }
    digits[shape.len()].extend(top);
    digits
}

pub fn random_layout(dice: &mut Dice, shape: &[usize], slots: usize) -> TensorLayout {
    let digits = random_digits(dice, shape, slots);
    TensorLayout::new(shape, &digits[..shape.len()], &digits[shape.len()], slots).unwrap()
}

/// Sometimes a strided or flipped slice of a longer tensor.
fn random_view(dice: &mut Dice, shape: &[usize], slots: usize) -> TensorLayout {
    if shape.is_empty() || !dice.one_in(5) {
        return random_layout(dice, shape, slots);
    }
    let (axis, step, margin) =
        (dice.below(shape.len()), dice.pick(&[1isize, 2, -1]), dice.below(3));
    let mut longer = shape.to_vec();
    longer[axis] = shape[axis] * step.unsigned_abs() + margin;
    let first = if step > 0 { margin } else { shape[axis].saturating_sub(1) };
    random_layout(dice, &longer, slots).slice(axis, first, step, shape[axis]).unwrap()
}

fn random_window(dice: &mut Dice) -> Window {
    let (inputs, outputs) = (dice.length(), dice.length());
    match dice.below(8) {
        0 | 1 => Window::identity(inputs),
        2 => Window::dense(inputs, outputs, 0, 0),
        3 => Window::sum(inputs),
        4 => Window::broadcast(outputs),
        5 => Window { taps: 2, ..Window::slice(2 * outputs, 0, 2, outputs) },
        _ => Window {
            taps: dice.pick(&[1, 2, 3, 4]),
            dilation: dice.pick(&[1, 1, 2, -1]),
            ..Window::slice(
                inputs,
                dice.below(7) as isize - 3,
                dice.pick(&[1, 1, 2, 0, -1]),
                outputs,
            )
        },
    }
}

pub struct Case {
    pub windows: Vec<Window>,
    pub weights: Option<Vec<f64>>,
    pub factor: f64,
    pub input: TensorLayout,
    pub output: TensorLayout,
    pub degree: usize,
    pub chained: bool,
    pub zero_padded: bool,
    pub x: Vec<f64>,
}

impl Case {
    /// With `rows` rows of slots: one for CKKS, and two for BFV.
    pub fn random(seed: u64, rows: usize) -> Self {
        let dice = &mut Dice::new(seed);
        let slots = dice.pick(&[1, 4, 8, 16, 32, 64, 256]) * rows;
        let mut windows =
            Vec::from_iter((0..dice.pick(&[0, 1, 1, 2, 2, 2, 3])).map(|_| random_window(dice)));
        let (weighted, mut count) = (!dice.one_in(3), 1);
        for next in dice.order(2 * windows.len()).into_iter().filter(|_| weighted) {
            let window = &mut windows[next / 2];
            let (stride, length) = match next % 2 {
                0 => (&mut window.weights_per_output, window.outputs),
                _ => (&mut window.weights_per_tap, window.taps),
            };
            if dice.one_in(2) {
                (*stride, count) = (count, count * length.max(1));
            }
        }
        let from = Vec::from_iter(windows.iter().map(|window| window.inputs));
        let to = Vec::from_iter(windows.iter().map(|window| window.outputs));
        let input = random_view(dice, &from, slots);
        let output = match dice.below(4) {
            0 | 1 if from == to => input.clone(),
            _ => random_view(dice, &to, slots),
        };
        Self {
            weights: weighted.then(|| dice.values(count)),
            factor: dice.pick(&[1.0, 1.0, 1.0, -0.5]),
            degree: 2 * slots / rows,
            chained: rows == 1 && dice.one_in(2),
            zero_padded: dice.one_in(2),
            x: dice.values(input.count()),
            windows,
            input,
            output,
        }
    }

    pub fn placement(&self) -> Placement<'_> {
        let Self { ref input, ref output, degree, chained, zero_padded, .. } = *self;
        Placement { input, output, degree, chained, zero_padded }
    }

    pub fn contraction(&self) -> Contraction {
        let weights = match &self.weights {
            None => Weights::ones(),
            Some(weights) if self.chained => Weights::new(weights.clone()),
            Some(weights) => Weights::compact(weights).unwrap(),
        };
        Contraction::new(self.windows.clone(), weights.scaled(self.factor)).unwrap()
    }

    /// For each output, the weight and the input of each term, straight from the definition.
    pub fn rows(&self) -> Vec<Vec<(f64, usize)>> {
        let taps = indices(&Vec::from_iter(self.windows.iter().map(|window| window.taps)));
        let shape = self.input.shape();
        let term = |o: &[usize], t: &[usize]| {
            let (mut index, mut weight) = (Vec::new(), 0);
            for (a, w) in self.windows.iter().enumerate() {
                let i = w.stride * o[a] as isize + w.dilation * t[a] as isize + w.offset;
                index.push(usize::try_from(i).ok().filter(|&i| i < w.inputs)?);
                weight += o[a] * w.weights_per_output + t[a] * w.weights_per_tap;
            }
            let weight = self.weights.as_ref().map_or(1.0, |weights| weights[weight]);
            Some((weight * self.factor, flat_index(&index, &shape)))
        };
        let row = |o: Vec<usize>| taps.iter().filter_map(|t| term(&o, t)).collect();
        indices(&self.output.shape()).into_iter().map(row).collect()
    }

    pub fn result(&self) -> Vec<f64> {
        self.rows()
            .iter()
            .map(|row| row.iter().map(|&(weight, i)| weight * self.x[i]).sum())
            .collect()
    }

    /// Every position of the input. Unless they are promised to be zero, those with no element
    /// hold what would spoil any result.
    pub fn flat_input(&self) -> Vec<f64> {
        let spread = self.input.spread(&Vec::from_iter(self.x.iter().copied().map(Some))).unwrap();
        let padding = if self.zero_padded { 0.0 } else { 1000.5 };
        let at = |position| spread.get(position).copied().flatten().unwrap_or(padding);
        (0..self.input.flat().positions()).map(at).collect()
    }

    pub fn flat_result(&self) -> Vec<f64> {
        let mut flat = self.output.spread(&self.result()).unwrap();
        flat.resize(self.output.flat().positions(), 0.0);
        flat
    }

    /// The slots of a ciphertext, which repeat a period of positions.
    pub fn ciphertexts(&self, flat: &[f64], period: usize) -> Vec<Vec<f64>> {
        flat.chunks(period).map(|chunk| chunk.repeat(self.input.slots() / period)).collect()
    }

    pub fn rotated(&self, slots: &[f64], step: usize) -> Vec<f64> {
        (0..slots.len()).map(|slot| slots[advance(slot, step, self.degree / 2)]).collect()
    }

    /// Takes the plan's rotations and products on plain slots, and checks every slot of the result.
    pub fn check(&self, plan: &LinearPlan, seed: u64) {
        let add = |a: &[f64], b: &[f64]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| a + b));
        let fold = |slots: Vec<f64>, steps: &[usize]| {
            steps.iter().fold(slots, |slots, &step| add(&slots, &self.rotated(&slots, step)))
        };
        let inputs = self.ciphertexts(&self.flat_input(), plan.input().period);
        let inputs =
            Vec::from_iter(inputs.into_iter().map(|slots| fold(slots, plan.input_folds())));
        let mut sums = vec![vec![0.0; self.input.slots()]; plan.output().ciphertexts];
        let mut plaintexts = vec![None; plan.plaintext_count()];
        for (number, diagonal) in plan.diagonals().iter().enumerate() {
            let weights = plan.slots(number);
            assert_eq!(weights.len(), plan.plaintext_period());
            assert_eq!(plan.scalar(number), (weights.len() == 1).then_some(weights[0]));
            let shared = plaintexts[diagonal.plaintext].get_or_insert_with(|| weights.clone());
            assert_eq!(*shared, weights, "seed {seed}");
            let baby = self.rotated(&inputs[diagonal.input], diagonal.baby);
            let product =
                Vec::from_iter(baby.iter().zip(weights.iter().cycle()).map(|(x, w)| x * w));
            sums[diagonal.output] =
                add(&sums[diagonal.output], &self.rotated(&product, diagonal.giant));
        }
        assert!(plan.diagonals().is_sorted() && plaintexts.iter().all(Option::is_some));
        let sums = Vec::from_iter(sums.into_iter().map(|slots| fold(slots, plan.folds())));
        assert_eq!(
            sums,
            self.ciphertexts(&self.flat_result(), plan.output().period),
            "seed {seed}"
        );
    }
}
