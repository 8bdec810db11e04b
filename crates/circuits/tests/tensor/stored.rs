//! Stored contractions: honest ones, and altered ones with valid checksums.

use tenfold_base::container::{Kind, Reader, fingerprint};
use tenfold_base::{ErrorKind, Result, files, proto};
use tenfold_circuits::linear::LinearPlan;
use tenfold_circuits::tensor::{Contraction, Placement, TensorLayout, Weights, Window};

use crate::cases::{Case, Dice};

fn to_bytes(plan: &LinearPlan) -> Vec<u8> {
    files::to_bytes(Kind::Model, |writer| plan.write(writer)).unwrap().to_vec()
}

fn from_bytes(mut bytes: &[u8], degree: usize) -> Result<LinearPlan> {
    files::read_from(&mut bytes, |reader| LinearPlan::read(reader, degree))
}

type Alteration<'a> = &'a mut dyn FnMut(&mut proto::Contraction, &mut Vec<u8>);

/// Loads the plan after a change to its message or to the bytes of its weights.
fn altered(plan: &LinearPlan, degree: usize, alter: Alteration) -> Result<LinearPlan> {
    let (header, mut message, mut packed) = files::read_from(&mut &to_bytes(plan)[..], |reader| {
        let (header, message): (proto::LinearPlan, proto::Contraction) =
            (reader.take()?, reader.take()?);
        let weights =
            if message.weights > 0 { reader.take()? } else { proto::PackedWeights::default() };
        Ok((header, message, weights.packed))
    })?;
    alter(&mut message, &mut packed);
    let bytes = files::to_bytes(Kind::Model, |writer| {
        writer.put(&header)?;
        writer.put(&message)?;
        if packed.is_empty() { Ok(()) } else { writer.put(&proto::PackedWeights { packed }) }
    })?;
    from_bytes(&bytes, degree)
}

fn plan(window: Window, weights: Weights, slots: usize) -> LinearPlan {
    let [input, output] =
        &[window.inputs, window.outputs].map(|n| TensorLayout::row_major(&[n], slots).unwrap());
    let placement =
        Placement { input, output, degree: 2 * slots, chained: false, zero_padded: false };
    Contraction::new(vec![window], weights).unwrap().plan(&placement).unwrap()
}

#[test]
fn a_plan_comes_back_with_its_steps() {
    for seed in 5000..5400 {
        let case = Case::random(seed, 1);
        let plan = case.contraction().plan(&case.placement()).unwrap();
        let [loaded, bare] = [&plan, &plan.without_weights()]
            .map(|plan| from_bytes(&to_bytes(plan), case.degree).unwrap());
        case.check(&loaded, seed);
        assert_eq!(to_bytes(&loaded), to_bytes(&plan));
        assert!(loaded.diagonals() == plan.diagonals() && bare.diagonals() == plan.diagonals());
        assert_eq!([loaded.rotations(), bare.rotations()], [plan.rotations(), plan.rotations()]);
    }
}

/// Names all that a plan's keys and encrypted weights depend on.
fn outline(plan: &LinearPlan) -> proto::Residues {
    let steps = plan.diagonals().iter().flat_map(|d| [d.input, d.output, d.giant, d.baby]);
    let numbers = steps.chain(plan.rotations()).chain([plan.folded()]);
    let packed = numbers.flat_map(|number| (number as u32).to_le_bytes()).collect();
    proto::Residues { packed: fingerprint(&proto::Residues { packed }).into() }
}

/// The file has random plans as they were first written, each between its ring and its outline.
/// It never changes, so a failure here means that the format has.
#[test]
fn plans_that_were_stored_keep_their_diagonals() {
    let check = |reader: &mut Reader| {
        (0..300).try_for_each(|number| {
            let ring: proto::Parameters = reader.take()?;
            let plan = LinearPlan::read(reader, ring.degree as usize)?;
            assert_eq!(outline(&plan), reader.take()?, "plan {number}");
            Ok(())
        })
    };
    files::read_from(&mut &include_bytes!("stored-plans")[..], check).unwrap();
}

#[test]
fn the_stored_steps_are_used_and_not_chosen_again() {
    for seed in 6000..6100 {
        let case = Case::random(seed, 1);
        let plan = case.contraction().plan(&case.placement()).unwrap();
        let loaded =
            altered(&plan, case.degree, &mut |message, _| message.baby_steps.fill(0)).unwrap();
        assert!(!loaded.has_baby_steps());
        case.check(&loaded, seed);
    }
}

#[test]
fn weights_are_stored_once_at_their_own_precision() {
    let (rows, columns) = (3000, 100);
    let weights = Weights::compact(&Dice::new(0).values(rows * columns)).unwrap();
    let plan = plan(Window::dense(columns, rows, columns, 1), weights, 1024);
    let bytes = to_bytes(&plan);
    assert!((0..1000).contains(&(bytes.len() - 4 * rows * columns)));
    let loaded = from_bytes(&bytes, 2048).unwrap();
    assert!(loaded.bytes() < 5 * rows * columns);
    assert!((0..plan.diagonal_count()).step_by(37).all(|i| loaded.slots(i) == plan.slots(i)));
}

#[test]
fn a_file_pays_for_its_planning() {
    let plan = plan(Window::dense(200, 200, 0, 0), Weights::ones(), 1);
    assert!(altered(&plan, 2, &mut |_, _| ()).is_ok());
    let error = altered(&plan, 2, &mut |message, _| message.padding.clear()).err().unwrap();
    assert!(error.kind() == ErrorKind::Format && error.to_string().contains("more planning"));
}

#[test]
fn malformed_plans_are_refused() {
    let plan = plan(Window::dense(6, 5, 6, 1), Weights::new(vec![0.1; 30]), 16);
    let changes: [fn(&mut proto::Contraction, &mut Vec<u8>); 16] = [
        |m, _| m.input = None,
        |m, _| m.windows.clear(),
        |m, _| m.windows[0].dilation = 0,
        |m, _| m.windows[0].weights_per_output = 7,
        |m, _| m.input.as_mut().unwrap().strides[0] = 0,
        |m, _| m.input.as_mut().unwrap().size = 5,
        |m, _| m.output.as_mut().unwrap().size = 1 << 30,
        |m, _| m.output.as_mut().unwrap().digits[0] = 2,
        |m, _| m.baby_steps.push(0),
        |m, _| m.baby_steps[0] = 16,
        |m, _| m.input_folds.push(1),
        |m, _| m.factor = f64::INFINITY,
        |m, _| m.weights = u32::MAX,
        |m, _| m.single = true,
        |_, weights| weights.truncate(239),
        |_, weights| weights[..8].fill(255),
    ];
    for (number, mut change) in changes.into_iter().enumerate() {
        let refused = altered(&plan, 32, &mut change).is_err_and(|e| e.kind() == ErrorKind::Format);
        assert!(refused, "change {number}");
    }
}

#[test]
fn any_number_may_be_altered_without_a_panic() {
    let mut loaded = 0;
    for seed in 7000..8500 {
        let (case, dice) = (Case::random(seed, 1), &mut Dice::new(!seed));
        let plan = case.contraction().plan(&case.placement()).unwrap();
        let result = altered(&plan, case.degree, &mut |message, _| {
            let (mut unsigned, mut signed) = (Vec::from_iter(&mut message.input_folds), Vec::new());
            for l in message.input.iter_mut().chain(&mut message.output) {
                let lists =
                    [&mut l.shape, &mut l.digits, &mut l.firsts, &mut l.lengths, &mut l.strides];
                unsigned.extend(lists.into_iter().flatten().chain([&mut l.origin, &mut l.size]));
                signed.extend(&mut l.steps);
            }
            for w in &mut message.windows {
                unsigned.extend([&mut w.taps, &mut w.weights_per_output, &mut w.weights_per_tap]);
                signed.extend([&mut w.stride, &mut w.dilation, &mut w.offset]);
            }
            let value = dice.pick(&[0, 1, 2, 3, 5, 64, 1 << 15, 1 << 30, 1 << 31, u32::MAX]);
            match dice.below(unsigned.len() + signed.len()) {
                at if at < unsigned.len() => *unsigned[at] = value,
                at => *signed[at - unsigned.len()] = value as i32,
            }
        });
        match result {
            Err(error) => assert_eq!(error.kind(), ErrorKind::Format, "seed {seed}: {error}"),
            Ok(plan) if plan.input().positions() > 1 << 16 => {}
            Ok(plan) => {
                loaded += 1;
                for (number, diagonal) in plan.diagonals().iter().enumerate().take(20) {
                    assert!(diagonal.input < plan.input().ciphertexts);
                    assert!(plan.slots(number).iter().all(|slot| slot.is_finite()));
                }
                let mut output = vec![0.0; plan.output().positions()];
                plan.simulate(&vec![1.0; plan.input().positions()], &mut output).unwrap();
            }
        }
    }
    assert!(loaded > 100, "{loaded}");
}
