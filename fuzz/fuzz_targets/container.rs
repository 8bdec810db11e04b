//! Tenfold's own files. The input is read as it is, and then as a series of files that get valid
//! checksums: each a kind, and messages with 24-bit lengths up to a length of all ones.

#![no_main]

use std::sync::Arc;

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, skip_field};
use prost::{DecodeError, Message};
use tenfold::{Array, Context};
use tenfold_base::container::{Kind, Reader};
use tenfold_base::{Result, files};
use tenfold_program::{Client, Model, Server};

/// Any bytes, as a message.
struct Raw<'a>(&'a [u8]);

impl Message for Raw<'_> {
    fn encode_raw(&self, out: &mut impl BufMut) {
        out.put_slice(self.0);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        source: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        skip_field(wire_type, tag, source, context)
    }

    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    fn clear(&mut self) {
        self.0 = &[];
    }
}

fn next_file(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let mut header = files::to_bytes(Kind::Model, |_| Ok(())).ok()?;
    header[10] = *rest.split_off_first()?;
    let kind = Reader::new(&mut &header[..]).ok()?.kind();
    let mut next_message = || {
        let length = rest.split_off(..3)?;
        rest.split_off(..u32::from_le_bytes([length[0], length[1], length[2], 0]) as usize)
    };
    let messages = std::iter::from_fn(&mut next_message);
    files::to_bytes(kind, |writer| messages.map(Raw).try_for_each(|raw| writer.put(&raw))).ok()
}

/// What earlier files made, for later ones to be read by.
#[derive(Default)]
struct Parties {
    model: Option<Arc<Model>>,
    server: Option<Server>,
    client: Option<Client>,
}

impl Parties {
    fn read(&mut self, reader: &mut Reader) -> Result<()> {
        match (reader.kind(), &self.model, &self.server, &self.client) {
            (Kind::Model | Kind::EncryptedModel, ..) => {
                self.model = Some(Arc::new(Model::read(reader)?));
            }
            // The crate's own spec also reads the client's steps, and checks them against its shapes.
            (Kind::Spec, ..) => _ = tenfold::Spec::read(reader)?,
            (Kind::Client, ..) => self.client = Some(Client::read(reader)?),
            (Kind::EvaluationKeys, Some(model), ..) => {
                self.server = Some(Server::new(Arc::clone(model), reader)?);
            }
            (Kind::Request, _, Some(server), _) => {
                files::to_bytes(Kind::Reply, |reply| server.run(reader, reply).map(drop))?;
            }
            (Kind::Reply, _, _, Some(client)) => _ = client.decrypt(reader)?,
            (Kind::RealContext | Kind::PublicRealContext, ..) => {
                Context::read(reader)?.encrypt(0.5)?;
            }
            (Kind::ExactContext | Kind::PublicExactContext, ..) => _ = Context::read(reader)?,
            (Kind::RealArray, ..) => _ = Array::read(reader)?.add_plain(1.0)?,
            (Kind::ExactArray, ..) => _ = Array::read(reader)?.negate()?,
            _ => (),
        }
        Ok(())
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (bytes, mut parties) = (tenfold_fuzz::expand(input), Parties::default());
    _ = tenfold::storage::Envelope::peek(input);
    let mut rest = &bytes[..];
    for file in std::iter::once(input.to_vec()).chain(std::iter::from_fn(|| next_file(&mut rest))) {
        _ = files::read_from(&mut &file[..], |reader| parties.read(reader));
    }
});
