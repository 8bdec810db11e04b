//! The counts of common operations, against what their known algorithms take.

use tenfold_circuits::tensor::{Count, Digit, Placement, TensorLayout, Window, count};

const SLOTS: usize = 4096;

fn counted(windows: &[Window], input: &TensorLayout, output: &TensorLayout) -> Count {
    let placement =
        Placement { input, output, degree: 2 * SLOTS, chained: false, zero_padded: true };
    count(windows, &placement, usize::MAX).unwrap().unwrap()
}

fn strided(shape: &[usize], strides: &[usize]) -> TensorLayout {
    TensorLayout::strided(shape, strides, SLOTS).unwrap()
}

#[test]
fn rotations_are_near_the_square_root_of_the_diagonals() {
    let vector = strided(&[1024], &[1]);
    let square = strided(&[64, 64], &[64, 1]);
    let image = strided(&[16, 14, 14], &[196, 14, 1]);
    let taps =
        |per_tap| Window { taps: 3, offset: -1, weights_per_tap: per_tap, ..Window::identity(14) };
    for (count, diagonals) in [
        (counted(&[Window::dense(1024, 1024, 1024, 1)], &vector, &vector), 1024),
        (counted(&[Window::identity(64); 2], &square, &square.permute(&[1, 0]).unwrap()), 127),
        (counted(&[Window::dense(16, 16, 144, 9), taps(3), taps(1)], &image, &image), 31 * 9),
    ] {
        assert_eq!(count.diagonals, diagonals);
        assert!((count.babies + count.giants).pow(2) <= 6 * diagonals, "{count:?}");
    }
}

#[test]
fn sums_and_broadcasts_take_a_logarithm() {
    let (matrix, column) = (strided(&[32, 128], &[128, 1]), strided(&[32, 1], &[128, 1]));
    for count in [
        counted(&[Window::identity(32), Window::sum(128)], &matrix, &column),
        counted(&[Window::identity(32), Window::broadcast(128)], &column, &matrix),
    ] {
        assert_eq!((count.diagonals, count.babies, count.giants), (1, 0, 7));
    }
}

#[test]
fn a_ragged_batch_shares_its_plaintexts() {
    let windows = [Window::identity(1000), Window::dense(1000, 1000, 1, 1000)];
    let tiles =
        TensorLayout::tiled(&[1000, 1000], &[64, 64], SLOTS).unwrap().permute(&[1, 0]).unwrap();
    let count = counted(&windows, &tiles, &tiles);
    assert_eq!((count.diagonals, count.plaintexts), (16 * 16 * 16 * 64, 16 * 16 * 64));

    let columns = strided(&[4000, 10], &[1, SLOTS]);
    let count =
        counted(&[Window::identity(4000), Window::dense(10, 10, 1, 10)], &columns, &columns);
    assert_eq!((count.diagonals, count.period, count.keys.len()), (100, 1, 0));
}

#[test]
fn replicas_save_diagonals() {
    let window = [Window::dense(384, 2 * SLOTS, 384, 1)];
    let digits = [vec![Digit { length: 128, stride: 1 }, Digit { length: 3, stride: SLOTS }]];
    let above = TensorLayout::new(&[384], &digits, &[Digit { length: 32, stride: 128 }], SLOTS);
    assert_eq!(counted(&window, &above.unwrap(), &strided(&[2 * SLOTS], &[1])).diagonals, 2 * 384);

    let digits = [vec![Digit { length: 64, stride: 64 }]];
    let below = TensorLayout::new(&[64], &digits, &[Digit { length: 64, stride: 1 }], SLOTS);
    let count =
        counted(&[Window::dense(64, SLOTS, 64, 1)], &below.unwrap(), &strided(&[SLOTS], &[1]));
    assert_eq!(count.diagonals, 64);
}
