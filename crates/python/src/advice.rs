//! An error's message as a Python user should read it. Rust's own names no argument or method.

use tenfold_base::CellFault;
use tenfold_base::Error::{self, *};

/// The problem and the fix, in Python's spelling.
pub fn message(error: &Error) -> String {
    match fix(error).or_else(|| error.fix()) {
        Some(fix) => format!("{}. {fix}.", problem(error)),
        None => error.to_string(),
    }
}

fn problem(error: &Error) -> String {
    let spelled = |words: &[(&str, &str)]| {
        words.iter().fold(error.problem(), |text, (plain, own)| text.replacen(plain, own, 1))
    };
    match error {
        NoRingForDepth { .. } | TooFewPrimes { .. } => spelled(&[("depth ", "depth=")]),
        TooPrecise { .. } | ScaleTooSmall { .. } | BootstrapTooCoarse { .. } => {
            spelled(&[("precision ", "precision="), ("bound ", "bound=")])
        }
        BootstrapSecurity { .. } => {
            spelled(&[("bootstrapping", "depth=None"), ("it needs", "bootstrapping needs")])
        }
        ConditionNotBoolean | ExactConditionNotBoolean => spelled(&[("a selection", "np.where")]),
        InvalidSteps { .. } | TableTooLarge { .. } | ShapeTooLarge { .. } | TooManyTerms { .. } => {
            spelled(&[("2^", "2**")])
        }
        OutsideStatedInterval { .. } => spelled(&[("for it", "for it with within()")]),
        BadCell { column, row, fault } => format!("{column} of row {row} {}", cell_problem(*fault)),
        _ => error.problem(),
    }
}

pub fn cell_fix(fault: CellFault) -> &'static str {
    match fault {
        CellFault::UnknownCategory => "Correct it, or fit the encoder with another handle_unknown",
        CellFault::OutsideRange => {
            "Scale inputs as the samples were, or compile with samples like it or a wider input_range="
        }
        other => other.fix(),
    }
}

pub fn cell_problem(fault: CellFault) -> String {
    let place = if fault == CellFault::OutsideRange { ", which spec.inputs gives" } else { "" };
    fault.problem() + place
}

fn fix(error: &Error) -> Option<String> {
    let text: &str = match error {
        OutOfLevels { needs, .. } => {
            &format!("Use Context(depth={needs}) or more, or depth=None to bootstrap")
        }
        LevelSpentOnLayout { needs, .. } => &format!(
            "Use Context(depth={needs}) or more, or Context(tiles=False), whose arrays all lie in \
             row-major order"
        ),
        ExactDepthExceeded { needs, .. } => &format!("Use ExactContext(depth={needs})"),
        NoiseRoomExceeded { depth, .. } => &format!("Use ExactContext(depth={depth}) or more"),
        DecimalsExceeded { depth, .. } => &format!(
            "Use ExactContext(depth={depth}) or more, or multiply plain factors together first"
        ),
        NoRingForDepth { .. } => {
            "Ask for less depth, less precision or a smaller bound, or use depth=None to bootstrap \
             at 128 bits"
        }
        InputOutOfRange { .. } => cell_fix(CellFault::OutsideRange),
        BadCell { fault, .. } => cell_fix(*fault),
        GroupSpoiled { .. } => {
            "Compile with a smaller batch=, or with samples that cover these inputs"
        }
        StandIn { .. } => {
            "Decrypt with errors=\"mask\"; spec.refusals(x) says what is wrong with it"
        }
        TooCloseToCompare { .. } => {
            "Compare with a number between the values that occur, as in x > 64.5, and narrow the gap \
             with within(); or give functions.greater a gap=, which accepts a smooth step inside it"
        }
        RootTooSmall => {
            "State their interval with encrypt(values, within=(low, high)), use more depth or a \
             smaller bound, or take the root after decrypting"
        }
        InvalidScale { .. } | InvalidExactBound { .. } => &error.fix()?.replace('^', "**"),
        TooPrecise { .. } => "Lower one, or use an ExactContext",
        WeightsForOtherClient => "Use one client for public_key() and evaluation_keys()",
        NoSecretKey => "Use the context that public() was called on",
        NoPublicKey => "Use one that public() made",
        NoRotationKey { .. } => {
            "Have the holder of the secret key include it: public() with no argument has keys for \
             every rotation"
        }
        NoExactRelinearisationKey => "Load them with a context that public() made",
        NoBootstrappingKeys => "Use one that public() made with no argument",
        WrongKeyCount { .. } => "Send what the client's evaluation_keys() makes",
        BootstrapSecurity { .. } => "Give a depth, or use security=128",
        ModelTooWeak { least, .. } => &format!("Ask its owner to compile it with security={least}"),
        ModelNotShareable | NoRoomToFlood { .. } => "Its owner must compile it with shareable=True",
        ContextNotShareable => "Make it with shareable=True",
        ContextSharesSpent { .. } => "Use a new context, with a larger shares= if need be",
        NotTenfoldData => {
            "Give what a Tenfold save, to_bytes, encrypt or run produced, unchanged and in binary mode"
        }
        NoRoomForEncryptedWeights => "Compile it with encrypted_weights=True",
        WeightsEncrypted { .. } => "Use the model that encrypt_weights was called on",
        UnboundedNoise => "Convert the array with tenfold.tenseal.from_array, and serialize that",
        _ => return None,
    };
    Some(text.into())
}
