//! Files whose checksums hold, and whose content no Tenfold would write.

#![cfg(test)]

use std::sync::Arc;

use tenfold_base::container::{Kind, Reader, Writer};
use tenfold_base::{ErrorKind, Result, files, proto, security::Security};
use tenfold_circuits::Layout;
use tenfold_circuits::linear::{Entry, LinearPlan};
use tenfold_program::{Client, Model, Operation, Program, Server, Spec, Step, Sum};
use tenfold_ring::prime_below;
use tenfold_rlwe::Params;

const N: usize = 4096;
const SCALE: f64 = (1u64 << 20) as f64;

fn prime(bits: u32) -> u64 {
    prime_below(1 << bits, N, &[]).unwrap()
}

/// Squares three values, and adds them up. Their guard is `2 x^2 - 1`.
fn model() -> Arc<Model> {
    let params = Params::new(N, &[prime(30), prime(38)], &[prime(37)], Security::Bits128).unwrap();
    let input = proto::InputSpec {
        name: "x".into(),
        shape: vec![3],
        low: vec![-1.0],
        high: vec![1.0],
        packing: vec![3, 1, 2],
        scale: SCALE,
        ..Default::default()
    };
    let entries = (0..3).map(|column| Entry { row: 0, column, weight: 1.0 });
    let plan = LinearPlan::new(entries, Layout::dense(3, N / 2), Layout::dense(2, N / 2), N);
    let terms = vec![(1, Arc::new(plan.unwrap()))];
    let operations = [
        Operation::Product { left: 0, right: 0 },
        Operation::Affine(Sum { terms, bias: vec![0.5].into(), drop: 1, scale: SCALE }),
        Operation::Combine(Sum {
            terms: vec![(1, 2.0)],
            bias: vec![-1.0].into(),
            drop: 1,
            scale: SCALE,
        }),
    ];
    let steps =
        operations.map(|operation| Step { label: "f".into(), bound: 4.0, limbs: 2, operation });
    let output = proto::Output {
        name: "y".into(),
        shape: vec![2],
        value: 2,
        limbs: 1,
        bound: 4.0,
        tolerance: 0.01,
        ..Default::default()
    };
    let header = proto::Program {
        parameters: Some(params.to_proto()),
        group_size: 1,
        inputs: vec![input],
        outputs: vec![output],
        guards: vec![3],
        ..Default::default()
    };
    Arc::new(Model::new(Arc::new(Program::new(header, steps.into()).unwrap())).unwrap())
}

fn read<T>(bytes: &[u8], body: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
    files::read_from(&mut &bytes[..], body)
}

fn altered_spec(alter: fn(&mut proto::Spec)) -> Result<Spec> {
    let bytes = files::to_bytes(Kind::Spec, |writer| model().spec().write(writer))?;
    let mut message = read(&bytes, |reader| reader.take())?;
    alter(&mut message);
    read(&files::to_bytes(Kind::Spec, |writer| writer.put(&message))?, Spec::read)
}

fn parameters(spec: &mut proto::Spec) -> &mut proto::Parameters {
    spec.parameters.as_mut().unwrap()
}

fn ring(degree: usize, primes: &[u32], special: &[u32]) -> Option<proto::Parameters> {
    let [primes, special_primes] =
        [primes, special].map(|sizes| sizes.iter().map(|&bits| prime(bits)).collect());
    Some(proto::Parameters { degree: degree as u32, primes, special_primes, digit_width: 0 })
}

#[test]
fn an_insecure_spec_is_refused() {
    let changes: [fn(&mut proto::Spec); 11] = [
        |spec| spec.reply_ring = ring(2048, &[30], &[31]),
        |spec| spec.reply_ring = ring(1024, &[20], &[21]),
        |spec| spec.reply_ring = ring(512, &[20], &[21]),
        |spec| parameters(spec).degree = 2048,
        |spec| parameters(spec).degree = 0,
        |spec| parameters(spec).primes.push(prime(20)),
        |spec| parameters(spec).special_primes.push(prime(20)),
        |spec| parameters(spec).special_primes = vec![prime(30)],
        |spec| parameters(spec).primes[0] = 8193 * 8193,
        |spec| parameters(spec).primes.extend([0, prime(60)]),
        |spec| parameters(spec).primes.clear(),
    ];
    for (number, change) in changes.into_iter().enumerate() {
        assert!(
            altered_spec(change).is_err_and(|e| e.kind() == ErrorKind::Security),
            "change {number}"
        );
    }
}

#[test]
fn projection_hides_no_size_from_the_limit_on_a_request() {
    let huge = altered_spec(|spec| {
        let degree = 1 << 17;
        let mut primes = Vec::new();
        (0..64).for_each(|_| primes.push(prime_below(1 << 50, degree, &primes).unwrap()));
        *parameters(spec) =
            proto::Parameters { degree: degree as u32, primes, ..Default::default() };
        spec.keys.clear();
        spec.inputs = vec![proto::InputSpec { projected: 1024, ..spec.inputs[0].clone() }; 1024];
    });
    assert!(huge.is_err_and(|error| matches!(error, tenfold_base::Error::ModelTooLarge { .. })));
}

#[test]
fn an_inconsistent_spec_is_refused() {
    assert!(altered_spec(|_| ()).is_ok());
    let changes: [fn(&mut proto::Spec); 25] = [
        |spec| spec.reply_ring = ring(N, &[39], &[40]),
        |spec| spec.reply_ring = ring(2048, &[40], &[]),
        |spec| parameters(spec).digit_width = 3,
        |spec| spec.inputs[0].limbs = 3,
        |spec| spec.inputs[0].projected = 4,
        |spec| spec.inputs[0].projected = 1025,
        |spec| spec.inputs[0].projected = N as u32,
        |spec| spec.parameters = None,
        |spec| parameters(spec).special_primes.clear(),
        |spec| spec.inputs.clear(),
        |spec| spec.group_size = 3,
        |spec| spec.group_size = N as u32,
        |spec| spec.guard.as_mut().unwrap().limbs = 0,
        |spec| spec.guard.as_mut().unwrap().bound = f64::INFINITY,
        |spec| spec.inputs[0].shape = vec![u32::MAX; 4],
        |spec| spec.inputs[0].packing[0] = 4,
        |spec| spec.inputs[0].low.clear(),
        |spec| spec.inputs[0].scale = f64::NAN,
        |spec| spec.outputs[0].shape = vec![0],
        |spec| spec.outputs[0].limbs = 3,
        |spec| spec.outputs[0].bound = 1e9,
        |spec| spec.outputs[0].tolerance = f64::INFINITY,
        |spec| spec.keys[0].digit_width = 0,
        |spec| spec.keys[1].galois_element = 2,
        |spec| spec.keys.push(spec.keys[0]),
    ];
    for (number, change) in changes.into_iter().enumerate() {
        assert!(
            altered_spec(change).is_err_and(|e| e.kind() == ErrorKind::Format),
            "change {number}"
        );
    }
}

#[test]
fn a_flood_of_empty_entries_is_refused_before_it_is_decoded() {
    let error = altered_spec(|spec| spec.keys = vec![Default::default(); 1 << 18]).err().unwrap();
    assert!(error.to_string().contains("fields"), "{error}");
}

/// A message's bytes, whatever they are.
#[derive(Debug)]
struct Raw(Vec<u8>);

impl prost::Message for Raw {
    fn encode_raw(&self, buffer: &mut impl prost::bytes::BufMut) {
        buffer.put_slice(&self.0);
    }

    fn merge_field(
        &mut self,
        _: u32,
        _: prost::encoding::WireType,
        _: &mut impl prost::bytes::Buf,
        _: prost::encoding::DecodeContext,
    ) -> Result<(), prost::DecodeError> {
        Ok(())
    }

    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    fn clear(&mut self) {}
}

/// Copies of a file, each with one byte of one message changed and its checksums made good.
fn mutants(kind: Kind, bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let (mut messages, mut rest) = (Vec::new(), &bytes[12..]);
    while let Some((length, after)) = rest.split_first_chunk() {
        let (message, after) = after.split_at(u32::from_le_bytes(*length) as usize);
        messages.push(message);
        rest = &after[16..];
    }
    let mut changes = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        // Past its first bytes, a long message is all coefficients.
        let places = if message.len() > 256 { 5 } else { message.len() };
        changes.extend((0..places).flat_map(|at| [1, 2, 0x40].map(|bit| (index, at, bit))));
    }
    changes.into_iter().map(move |(index, at, bit)| {
        let mut changed: Vec<_> = messages.iter().map(|message| Raw(message.to_vec())).collect();
        changed[index].0[at] ^= bit;
        files::to_bytes(kind, |writer| changed.iter().try_for_each(|raw| writer.put(raw))).unwrap()
    })
}

/// A whole exchange. `inspect` is shown each file, with a test of whether its reader accepts one.
fn exchange(
    model: &Arc<Model>,
    mut inspect: impl FnMut(Kind, &[u8], &dyn Fn(&[u8]) -> bool),
) -> Result<f64> {
    let client = Client::new(Arc::clone(model.spec()))?;
    let serve = |keys: &[u8]| read(keys, |reader| Server::new(Arc::clone(model), reader));
    let keys = files::to_bytes(Kind::EvaluationKeys, |w| client.write_evaluation_keys(w))?;
    inspect(Kind::EvaluationKeys, &keys, &|keys| serve(keys).is_ok());
    let server = serve(&keys)?;
    let run = |request: &[u8]| {
        let body = |writer: &mut Writer| read(request, |r| server.run(r, writer)).map(drop);
        files::to_bytes(Kind::Reply, body)
    };
    let request = files::to_bytes(Kind::Request, |w| client.encrypt(&[&[0.5, -1.0, 0.0]], w))?;
    inspect(Kind::Request, &request, &|request| run(request).is_ok());
    let (reply, decrypt) = (run(&request)?, |reply: &[u8]| read(reply, |r| client.decrypt(r)));
    inspect(Kind::Reply, &reply, &|reply| decrypt(reply).is_ok());
    Ok(decrypt(&reply)?[0][0])
}

#[test]
fn no_altered_key_request_or_reply_causes_a_panic() {
    let result = exchange(&model(), |kind, bytes, accepts| {
        assert!(mutants(kind, bytes).filter(|mutant| !accepts(mutant)).count() > 100);
    });
    assert!((result.unwrap() - 1.75).abs() < 0.01);
}

#[test]
fn no_altered_model_causes_a_panic() {
    let bytes = files::to_bytes(Kind::Model, |writer| model().write(writer)).unwrap();
    let run = |mutant: Vec<u8>| {
        let model = Arc::new(read(&mutant, Model::read)?);
        model.simulate(&[&[0.0; 3]])?;
        exchange(&model, |_, _, _| ())
    };
    let (ran, refused): (Vec<_>, Vec<_>) =
        mutants(Kind::Model, &bytes).map(run).partition(Result::is_ok);
    assert!(ran.len() > 10 && refused.len() > 100);
}
