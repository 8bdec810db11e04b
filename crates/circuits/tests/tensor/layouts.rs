//! Positions and relabellings, against the digits that define them.

use tenfold_base::ErrorKind;
use tenfold_circuits::tensor::{Digit, TensorLayout};

use crate::cases::{Dice, flat_index, indices, random_digits, random_layout};

fn random_shape(dice: &mut Dice) -> Vec<usize> {
    (0..dice.below(4)).map(|_| dice.length()).collect()
}

fn offset(mut number: usize, digits: &[Digit]) -> usize {
    let mut offset = 0;
    for digit in digits {
        offset += number % digit.length * digit.stride;
        number /= digit.length;
    }
    offset
}

#[test]
fn a_position_is_the_sum_of_its_digits() {
    for seed in 0..500 {
        let dice = &mut Dice::new(seed);
        let shape = random_shape(dice);
        let digits = random_digits(dice, &shape, 16);
        let (axes, replicas) = (&digits[..shape.len()], &digits[shape.len()]);
        let layout = TensorLayout::new(&shape, axes, replicas, 16).unwrap();
        let mut expected = vec![0];
        for (index, element) in indices(&shape).into_iter().zip(1..) {
            for copy in 0..replicas.iter().map(|digit| digit.length).product() {
                let at: usize =
                    index.iter().chain([&copy]).zip(&digits).map(|(&i, d)| offset(i, d)).sum();
                expected.resize(expected.len().max(at + 1), 0);
                expected[at] = element;
            }
        }
        assert_eq!(
            layout.spread(&Vec::from_iter(1..=layout.count())).unwrap(),
            expected,
            "seed {seed}"
        );
    }
}

#[test]
fn relabelling_moves_nothing() {
    let mut reshaped = 0;
    for seed in 0..1000 {
        let dice = &mut Dice::new(seed);
        let shape = random_shape(dice);
        let mut layout = random_layout(dice, &shape, 16);
        for _ in 0..4 {
            let (shape, places, flat) = (layout.shape(), layout.places().unwrap(), layout.flat());
            let at = |index: Vec<usize>| places[flat_index(&index, &shape)];
            let expected = match dice.below(3) {
                0 => {
                    let order = dice.order(shape.len());
                    layout = layout.permute(&order).unwrap();
                    let original = |index: Vec<usize>| {
                        let mut original = index.clone();
                        order.iter().zip(index).for_each(|(&axis, i)| original[axis] = i);
                        original
                    };
                    indices(&layout.shape()).into_iter().map(original).map(at).collect()
                }
                1 if layout.count() > 1 => {
                    let (axis, step) =
                        (dice.below(shape.len()), dice.pick(&[1isize, 1, 2, 3, -1, -2]));
                    let first = dice.below(shape[axis]) * dice.below(2);
                    let room = if step > 0 { shape[axis] - 1 - first } else { first };
                    layout =
                        layout.slice(axis, first, step, room / step.unsigned_abs() + 1).unwrap();
                    let original = |mut index: Vec<usize>| {
                        index[axis] = first.wrapping_add_signed(step * index[axis] as isize);
                        index
                    };
                    indices(&layout.shape()).into_iter().map(original).map(at).collect()
                }
                _ => {
                    let (mut new, mut left) = (Vec::new(), layout.count());
                    for length in [(); 3].map(|()| dice.pick(&[1, 2, 3, 4])) {
                        if left.is_multiple_of(length) {
                            new.insert(0, length);
                            left /= length;
                        }
                    }
                    new.insert(0, left);
                    if let Some(other) = layout.reshape(&new) {
                        assert_eq!(other.shape(), new);
                        (layout, reshaped) = (other, reshaped + usize::from(places.len() > 4));
                    }
                    let with_ones = [&[1], &layout.shape()[..], &[1]].concat();
                    assert_eq!(layout.reshape(&with_ones).unwrap().places().unwrap(), places);
                    places.clone()
                }
            };
            assert_eq!((layout.places().unwrap(), layout.flat()), (expected, flat), "seed {seed}");
            assert_eq!(TensorLayout::from_proto(Some(&layout.to_proto()), 16).unwrap(), layout);
        }
    }
    assert!(reshaped > 100, "{reshaped}");
}

#[test]
fn equal_positions_make_equal_layouts() {
    let row_major = |shape: &[usize]| TensorLayout::row_major(shape, 16).unwrap();
    assert_eq!(row_major(&[6, 10]).reshape(&[4, 3, 5]), Some(row_major(&[4, 3, 5])));
    assert_eq!(TensorLayout::tiled(&[7, 4], &[4, 4], 16).unwrap(), row_major(&[7, 4]));
    assert!(row_major(&[7, 4]).is_tiled() && !row_major(&[7, 5]).is_tiled());
    assert_eq!(TensorLayout::tiled(&[7, 5], &[4, 4], 16).unwrap().reshape(&[35]), None);
}

#[test]
fn a_layout_whose_elements_collide_or_do_not_fit_is_refused() {
    let layout = TensorLayout::row_major(&[3, 4], 16).unwrap();
    let short = [vec![Digit { length: 2, stride: 1 }]];
    for result in [
        TensorLayout::strided(&[3, 4], &[3, 1], 16),
        TensorLayout::strided(&[3], &[0], 16),
        TensorLayout::strided(&[3], &[usize::MAX], 16),
        TensorLayout::strided(&[3, 4], &[4], 16),
        TensorLayout::new(&[3], &short, &[], 16),
        TensorLayout::new(&[2], &short, &short[0], 16),
        TensorLayout::row_major(&[1 << 20; 4], 16),
        TensorLayout::row_major(&[3], 12),
        TensorLayout::tiled(&[3, 4], &[3, 4], 16),
        layout.with_size(11),
        layout.permute(&[1, 1]),
        layout.slice(1, 1, 2, 3),
        layout.slice(2, 0, 1, 1),
    ] {
        assert!(result.is_err_and(|error| error.kind() == ErrorKind::Shape));
    }
}
