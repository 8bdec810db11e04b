//! Random contractions between random layouts.

use tenfold_base::ErrorKind;
use tenfold_circuits::linear::LinearPlan;
use tenfold_circuits::tensor::{Contraction, Placement, TensorLayout, Weights, Window, count};

use crate::cases::Case;

#[test]
fn plans_compute_the_definition_and_cost_what_was_counted() {
    // How many plans fold their input, fold their output, share plaintexts, have short ones, or
    // only rotate. The test is worth little unless it meets each kind.
    let mut kinds = [0; 5];
    for seed in 0..1500 {
        let case = Case::random(seed, 1 + usize::from(seed % 3 == 0));
        let plan = case.contraction().plan(&case.placement()).unwrap();
        case.check(&plan, seed);

        let mut simulated = vec![0.0; plan.output().positions()];
        plan.simulate(&case.flat_input(), &mut simulated).unwrap();
        assert_eq!(simulated, case.flat_result(), "seed {seed}");

        let counted = count(&case.windows, &case.placement(), usize::MAX).unwrap().unwrap();
        assert_eq!(
            (counted.diagonals, counted.plaintexts, counted.period),
            (plan.diagonal_count(), plan.plaintext_count(), plan.plaintext_period()),
            "seed {seed}"
        );
        assert_eq!(
            [counted.hoisted, counted.babies, counted.giants],
            plan.rotation_counts(),
            "seed {seed}"
        );
        assert_eq!(counted.keys, Vec::from_iter(plan.rotations()), "seed {seed}");

        let moves = plan.as_rotations(1.0);
        if let Some(moves) = &moves {
            let inputs = case.ciphertexts(&case.flat_input(), plan.input().period);
            let moved = moves.iter().map(|&(input, step)| case.rotated(&inputs[input], step));
            assert_eq!(
                Vec::from_iter(moved),
                case.ciphertexts(&case.flat_result(), plan.output().period)
            );
        }
        let met = [
            !plan.input_folds().is_empty(),
            plan.folded() > plan.period() / plan.output().period.min(plan.period()),
            plan.plaintext_count() < plan.diagonal_count(),
            plan.plaintext_period() < plan.period(),
            moves.is_some(),
        ];
        kinds.iter_mut().zip(met).for_each(|(count, met)| *count += usize::from(met));
    }
    assert!(kinds.iter().all(|&count| count >= 10), "{kinds:?}");
}

#[test]
fn the_sparse_plan_of_its_entries_agrees() {
    for seed in 2000..2300 {
        let case = Case::random(seed, 1 + usize::from(seed % 3 == 0));
        let (contraction, Case { input, output, degree, chained, .. }) =
            (case.contraction(), &case);
        let entries = contraction.entries(input, output).unwrap();
        case.check(
            &LinearPlan::plan(entries, input.flat(), output.flat(), *degree, *chained).unwrap(),
            seed,
        );
    }
}

#[test]
fn row_sums_are_those_of_the_rows() {
    let distinct = |mut sums: Vec<[f64; 2]>| {
        sums.sort_by(|a, b| a.partial_cmp(b).unwrap());
        sums.dedup();
        sums
    };
    for seed in 3000..3500 {
        let case = Case::random(seed, 1);
        let sums = |row: &Vec<(f64, usize)>| {
            [f64::max, f64::min].map(|part| row.iter().map(|term| part(term.0, 0.0)).sum())
        };
        let expected = distinct(case.rows().iter().map(sums).collect());
        assert_eq!(distinct(case.contraction().row_sums().unwrap()), expected, "seed {seed}");
    }
    let largest = |values: &[f64]| Weights::compact(values).unwrap().scaled(-2.0).largest();
    assert_eq!([largest(&[1.0, -3.0]), largest(&[0.1, -0.05])], [6.0, 0.2]);
    assert!(largest(&[1.0, f64::NAN, 2.0]).is_nan());
}

#[test]
fn other_weights_change_no_step() {
    for seed in 4000..4100 {
        let mut case = Case::random(seed, 1);
        let plan = case.contraction().plan(&case.placement()).unwrap();
        let bare = plan.without_weights();
        assert!((0..bare.diagonal_count()).all(|i| bare.slots(i).iter().all(|&slot| slot == 0.0)));
        case.weights.iter_mut().flatten().for_each(|weight| *weight = weight.max(0.0));
        let other = case.contraction();
        assert!(other.plan(&case.placement()).unwrap().diagonals() == bare.diagonals());
        case.check(&bare.with_weights(other.weights().clone()).unwrap(), seed);
    }
}

#[test]
fn what_does_not_fit_is_refused() {
    let shape_error = |error: tenfold_base::Error| error.kind() == ErrorKind::Shape;
    let new = |window, count| Contraction::new(vec![window], Weights::new(vec![1.0; count]));
    assert!(new(Window::dense(3, 2, 3, 1), 5).is_err_and(shape_error));
    assert!(new(Window { dilation: 0, ..Window::sum(3) }, 1).is_err_and(shape_error));
    assert!(new(Window::slice(3, isize::MIN, 1, 3), 1).is_err_and(shape_error));
    assert!(new(Window::dense(3, 2, usize::MAX, 1), 6).is_err_and(shape_error));

    let contraction = new(Window::dense(3, 2, 3, 1), 6).unwrap();
    let [input, output] = &[3, 2].map(|length| TensorLayout::row_major(&[length], 8).unwrap());
    let good = Placement { input, output, degree: 16, chained: true, zero_padded: false };
    assert!(contraction.plan(&good).is_ok());
    for bad in [
        Placement { output: input, ..good },
        Placement { degree: 8, ..good },
        Placement { degree: 24, ..good },
    ] {
        assert!(contraction.plan(&bad).is_err_and(shape_error));
    }
    assert!(contraction.evaluate(&[1.0; 4]).is_err_and(shape_error));

    // Billions of diagonals are refused, or counted, without being made.
    let wide = &TensorLayout::strided(&[1 << 10; 2], &[1, 1 << 10], 1).unwrap();
    let placement = Placement { input: wide, output: wide, degree: 2, ..good };
    let windows = [Window { taps: 64, ..Window::identity(1 << 10) }; 2];
    let huge = Contraction::new(windows.to_vec(), Weights::<f64>::ones()).unwrap();
    assert!(huge.plan(&placement).is_err_and(|error| error.kind() == ErrorKind::Memory));
    assert_eq!(count(&windows, &placement, 1000).unwrap(), None);
}
