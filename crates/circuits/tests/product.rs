//! Plans of products of two encrypted tensors, run in the clear against the loop itself.

#![cfg(test)]

use tenfold_circuits::product::{Product, ProductPlan, Setting, Subscript};
use tenfold_circuits::tensor::{Digit, TensorLayout};

/// A seeded generator of numbers below a limit.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }

    fn shuffled(&mut self, mut items: Vec<usize>) -> Vec<usize> {
        (1..items.len()).for_each(|at| items.swap(at, self.below(at + 1)));
        items
    }

    /// Row-major, padded or tiled, in any order of the axes, and now and then with replicas.
    fn layout(&mut self, shape: &[usize], slots: usize) -> TensorLayout {
        let (mut digits, mut stride) = (vec![Vec::new(); shape.len()], 1);
        let (order, kind) = (self.shuffled((0..shape.len()).collect()), self.below(4));
        let mut left = shape.to_vec();
        for &axis in order.iter().filter(|_| kind >= 2) {
            let length = (1 << self.below(4)).min((slots / stride).max(1));
            digits[axis].push(Digit { length, stride });
            (stride, left[axis]) = (stride * length, shape[axis].div_ceil(length));
        }
        let replicas = Vec::from_iter((self.below(8) == 0).then_some(Digit { length: 2, stride }));
        stride <<= replicas.len();
        for &axis in &order {
            digits[axis].push(Digit { length: left[axis], stride });
            stride *= if kind == 1 { left[axis].next_power_of_two() } else { left[axis] };
        }
        TensorLayout::new(shape, &digits, &replicas, slots).unwrap()
    }
}

fn shape_of(subscripts: &[Subscript]) -> Vec<usize> {
    subscripts.iter().map(|subscript| subscript.length).collect()
}

/// The product of row-major operands.
fn by_the_loop(product: &Product, operands: [&[f64]; 2]) -> Vec<f64> {
    let lengths = [&product.shape[..], &product.summed].concat();
    let mut result = vec![0.0; product.shape.iter().product()];
    for point in 0..lengths.iter().product() {
        let index = |at: usize| point / lengths[at + 1..].iter().product::<usize>() % lengths[at];
        let value = |side: usize| {
            let place = product.operands[side].iter().try_fold(0, |place, own| {
                let steps = own.steps.iter().map(|&(at, step)| index(at) as isize * step);
                let along = usize::try_from(own.offset + steps.sum::<isize>()).ok()?;
                (along < own.length).then_some(place * own.length + along)
            });
            place.map_or(0.0, |place| operands[side][place])
        };
        result[point / product.terms()] += value(0) * value(1);
    }
    result
}

fn setting(layouts: &[TensorLayout; 3]) -> Setting<'_> {
    let degree = 2 * layouts[2].slots();
    Setting {
        operands: [&layouts[0], &layouts[1]],
        result: &layouts[2],
        degree,
        ring_degree: degree,
        zero_padded: true,
        scheduled: false,
        exact: false,
        reserve: &|_| Ok(()),
    }
}

/// Every position of the result is right, and so those with no element hold zero.
fn check(product: &Product, setting: Setting, plan: &ProductPlan, random: &mut Random) {
    let flat = |layout: &TensorLayout, values: &[f64], elsewhere: f64| {
        let (mut flat, held) =
            (layout.spread(values).unwrap(), layout.spread(&vec![true; values.len()]));
        flat.iter_mut().zip(held.unwrap()).filter(|own| !own.1).for_each(|own| *own.0 = elsewhere);
        flat.resize(layout.flat().positions(), elsewhere);
        flat
    };
    let values = setting
        .operands
        .map(|own| Vec::from_iter((0..own.count()).map(|_| 1.0 + random.below(9) as f64)));
    let elsewhere = if setting.zero_padded { 0.0 } else { 7.0 };
    let [left, right] = [0, 1].map(|side| flat(setting.operands[side], &values[side], elsewhere));
    let expected = flat(setting.result, &by_the_loop(product, [&values[0], &values[1]]), 0.0);
    let found = plan.simulate([&left, &right]).unwrap();
    assert!(found == expected, "{product:?} on {:?} to {:?}", setting.operands, setting.result);
}

#[test]
fn random_products_on_random_layouts_equal_the_loop() {
    let (mut random, mut kinds) = (Random(1), std::collections::BTreeSet::new());
    for _ in 0..600 {
        let lengths = Vec::from_iter(
            (0..1 + random.below(4)).map(|_| [1, 2, 3, 4, 5, 8, 11, 16][random.below(8)]),
        );
        // Each label is one operand's or both's, and is summed or kept.
        let owners = Vec::from_iter(lengths.iter().map(|_| [1, 2, 3, 3][random.below(4)]));
        let mut labels = [1, 2].map(|bit| {
            random.shuffled((0..lengths.len()).filter(|&at| owners[at] & bit != 0).collect())
        });
        if random.below(10) == 0 {
            labels[0].extend(labels[0].first().copied());
        }
        let kept = Vec::from_iter((0..lengths.len()).filter(|&at| {
            random.below(if owners[at] == 3 { 3 } else { 8 }) > usize::from(owners[at] == 3)
        }));
        let shapes = labels.each_ref().map(|own| Vec::from_iter(own.iter().map(|&at| lengths[at])));
        let mut product =
            Product::einsum([(&shapes[0], &labels[0]), (&shapes[1], &labels[1])], &kept).unwrap();
        // A window, with a stride and a border.
        if let Some(first) = product.operands[0].first_mut().filter(|_| random.below(6) == 0) {
            first.steps.push((random.below(lengths.len()), 2));
            first.offset = -1;
        }
        let slots = 1 << random.below(9);
        let mut layouts = [&shape_of(&product.operands[0]), &shapes[1], &product.shape]
            .map(|shape| random.layout(shape, slots));
        if random.below(8) == 0 {
            let reversed = Vec::from_iter(shapes[1].iter().rev().copied());
            layouts[1] = random.layout(&reversed, slots);
        }
        let mut setting = setting(&layouts);
        match random.below(4) {
            0 => (setting.zero_padded, setting.scheduled) = (false, true),
            1 if slots > 1 => (setting.degree, setting.exact) = (slots, true),
            _ => {}
        }
        let wants_placement = random.below(2) == 0;
        let plan =
            product.plan(setting, |own| own.placement().is_some() == wants_placement).unwrap();
        check(&product, setting, &plan, &mut random);
        assert!(plan.terms() >= product.terms() && (plan.is_scheduled() || !setting.scheduled));
        kinds.insert((plan.levels(), plan.placement().is_some()));
    }
    assert_eq!(kinds.len(), 5, "some kind of plan was never made: {kinds:?}");
}

/// The plan of `left @ right`, where a vector has the one summed axis.
fn matmul(left: &TensorLayout, right: &TensorLayout, result: TensorLayout) -> ProductPlan {
    let rank = left.shape().len();
    let labels = Vec::from_iter(0..rank);
    let (mut other, mut kept) = (labels.clone(), labels[..rank - 1].to_vec());
    match right.shape().len() {
        1 => other = vec![rank - 1],
        _ => {
            other[rank - 2..].copy_from_slice(&[rank - 1, rank]);
            kept.push(rank);
        }
    }
    let product = Product::einsum([(&left.shape(), &labels), (&right.shape(), &other)], &kept);
    let layouts = [left.clone(), right.clone(), result];
    product.unwrap().plan(setting(&layouts), |_| true).unwrap()
}

const SLOTS: usize = 4096;

#[test]
fn a_tile_takes_rotations_near_the_root_of_its_size() {
    for side in [64, 128, 256] {
        let square = TensorLayout::tiled(&[side, side], &[64, 64], SLOTS).unwrap();
        let (plan, tiles) = (matmul(&square, &square, square.clone()), side / 64);
        assert!(plan.rotation_count() <= tiles * tiles * 6 * 64, "{}", plan.rotation_count());
        assert_eq!(plan.product_counts()[0], tiles.pow(3) * 64);
        assert!(plan.product_counts()[1] <= tiles * tiles * 8);
    }
}

#[test]
fn a_long_matrix_is_not_moved_to_meet_a_vector() {
    let matrix = TensorLayout::strided(&[20_000, 96], &[1, 5 * SLOTS], SLOTS).unwrap();
    let vector = |length: usize| TensorLayout::row_major(&[length], SLOTS).unwrap();
    let plan = matmul(&matrix, &vector(96), vector(20_000));
    assert_eq!((plan.levels(), plan.product_counts()), ([1, 2], [5 * 96, 5]));
    assert!(plan.rotation_count() <= 3 * 96, "{}", plan.rotation_count());
}

#[test]
fn a_gram_matrix_shares_its_folds() {
    let table = TensorLayout::strided(&[3656, 15], &[1, SLOTS], SLOTS).unwrap();
    let result = TensorLayout::row_major(&[15, 15], SLOTS).unwrap();
    let plan = matmul(&table.permute(&[1, 0]).unwrap(), &table, result);
    // A fold for each of the 225 sums would take 12 rotations.
    assert!(plan.rotation_count() <= 3 * 225, "{}", plan.rotation_count());
}

#[test]
fn memory_grows_with_the_result_and_not_with_the_loop() {
    let tiled = |shape: [usize; 2]| TensorLayout::tiled(&shape, &[16, 16], 256).unwrap();
    let held = |inner| {
        matmul(&tiled([64, inner]), &tiled([inner, 64]), tiled([64, 64])).working_ciphertexts()
    };
    assert!(held(2560) <= held(256) * 5 / 4);
}
