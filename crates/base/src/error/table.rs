//! Every failure that a user can act on: its fields, its problem and its fix.

use std::path::PathBuf;

use super::{CellFault, ColumnId, ErrorKind, errors};
use crate::container::Kind;

const UNTRUSTED: &str = "these parameters came from someone else, do not use them";
const UNLIKE: &str = "Compile with samples like it";

errors! {
    Depth {
        OutOfLevels { operation: &'static str, needs: usize, has: usize }
            "this {operation} needs depth {needs}, but the context has {has}"
            "Use a context of depth {needs} or more, or one that bootstraps";
        LevelSpentOnLayout { operation: &'static str, needs: usize, has: usize }
            "this {operation} needs depth {needs}, but the context has {has}. One level goes to \
             moving a large array, which a reshape or a product left in another layout than the \
             array that it met"
            "Use a context of depth {needs} or more, or one with no tiles, whose arrays all lie in \
             row-major order";
        ExactDepthExceeded { needs: usize, has: usize }
            "this product needs depth {needs}, but the context has {has}"
            "Use an exact context of depth {needs}";
        NoiseRoomExceeded { operation: &'static str, bits: f64, depth: usize }
            "this {operation} needs {bits:.0} more bits of noise room than are left. Plain \
             products, selections and long sums use it up, as encrypted products do"
            "Use an exact context of depth {depth} or more";
        DecimalsExceeded { operation: &'static str, decimals: u32, depth: usize }
            "this {operation} would have {decimals} decimals, since products add them up, and the \
             context has no room for so many"
            "Use an exact context of depth {depth} or more, or multiply plain factors together first";
        OutOfPrimes { needs: usize, left: usize }
            "this operation needs {needs} more primes, and only {left} are left"
            "Use parameters with more depth";
        NoRingForDepth { depth: usize, security: u32 }
            "depth {depth} at this precision and bound does not fit the largest ring at \
             {security}-bit security"
            "Ask for less depth, less precision or a smaller bound, or bootstrap at 128 bits";
        BootstrapTooCoarse { precision: u32, bound: f64, levels: usize, shareable: bool }
            "bootstrapping cannot give precision {precision} with bound {bound} and {levels} \
             levels{also}"
            "It keeps up to about 30 bits of precision + log2(bound): lower one of them or the \
             levels, or give a depth"
            where also = if *shareable { ", and bits to share decryptions" } else { "" };
        TooFewPrimes { depth: usize }
            "depth {depth} needs more than {depth} primes, and from one to as many special primes"
            "Give more";
        DepthTooLarge { depth: usize }
            "no secure parameters reach depth {depth}" "Use a smaller depth";
        /// `fixed` says whether the caller gave the ring degree or any modulus.
        NoExactParameters { depth: usize, security: u32, fixed: bool }
            "no secure parameters leave noise room for depth {depth} at {security} bits" "{fix}"
            where fix = match fixed {
                true => "Leave the ring degree and the moduli to Tenfold, or give a larger ring and \
                         modulus, with at least one special prime and no more of them than primes",
                false => "Use a smaller depth or bound",
            };
        NoNoiseRoom
            "the modulus leaves no room for noise" "Use more primes, or smaller plaintext moduli";
    }
    Range {
        InputNotFinite { input: String, sample: usize, element: usize }
            "element {element} of sample {sample} of input {input:?} is NaN or infinite"
            "Replace it with a finite number";
        InputOutOfRange { input: String, sample: usize, element: usize, low: f64, high: f64 }
            "element {element} of sample {sample} of input {input:?} is outside the compiled range \
             [{low}, {high}]"
            "Scale inputs as the samples were, or compile with samples like it or a wider input range";
        LayerOutOfRange { layer: String, sample: usize }
            "sample {sample} takes layer {layer:?} beyond its compiled range, so it is unlike the \
             samples" "{UNLIKE}";
        ActivationOutOfRange { sample: usize }
            "sample {sample} took a hidden value beyond the range that its activation was fitted on, \
             so it is unlike the samples" "{UNLIKE}";
        OutputOutOfRange { output: String, sample: usize, bound: f64 }
            "output {output:?} of sample {sample} is beyond the compiled range ±{bound}, so its input \
             is unlike the samples" "{UNLIKE}";
        OutputImprecise { output: String, sample: usize, tolerance: f64 }
            "output {output:?} of sample {sample} overflowed or is less precise than the tolerance \
             {tolerance}: its input took a value beyond the compiled range" "{UNLIKE}";
        GroupSpoiled { first: usize, last: usize, deed: &'static str }
            "one of samples {first} to {last}, which share ciphertexts, {deed} and spoiled that whole \
             group. The others may be good, and are lost with it"
            "Compile with a smaller batch, or with samples that cover these inputs";
        /// `error` is one sample's own, and samples `first` to `last` are lost with it.
        InSpoiledGroup { error: Box<Error>, first: usize, last: usize }
            "{problem}"
            "{fix}. It is one of samples {first} to {last}, which share ciphertexts, and that whole \
             group is spoiled"
            where problem = error.problem(), fix = error.fix().unwrap_or_default();
        StandIn { sample: usize }
            "sample {sample} was refused at encryption, and a stand-in was sent"
            "Decrypt the other samples without it; the spec's refusals say what is wrong with it";
        NotEncodable "a value is NaN, infinite or too large to encode" "Give finite numbers";
        OperandNotFinite "a plain operand holds NaN or infinity" "Give finite numbers";
        ValueBeyondBound { bound: f64 }
            "a value is NaN, or beyond the context's bound of {bound}"
            "Replace it, or use a larger bound";
        ResultBeyondBound { bound: f64 }
            "the result is beyond the context's bound of {bound}"
            "Use a bound that covers every value, sums and intermediate ones included";
        ResultImprecise { bound: f64 }
            "the result is less precise than values within the bound of {bound} would leave it, so an \
             intermediate value was far beyond that"
            "Use a larger bound";
        BootstrappedBeyondBound { bound: f64 }
            "an array was beyond the context's bound of {bound} when it was bootstrapped, which bends \
             its values"
            "Use a bound that covers every value, intermediate ones included";
        FactorTooSmall { bound: f64 }
            "an intermediate value beyond the context's bound of {bound} met a plain factor too small \
             for the precision"
            "Use a larger bound or precision, or multiply plain factors together first";
        OutsideStatedInterval { low: f32, high: f32 }
            "a value lay outside the interval that was stated for it, about ({low}, {high})"
            "State one that holds every value";
        OutsideFunctionInterval { low: f32, high: f32 }
            "a function's input lay outside its interval, about ({low}, {high}), or its own error \
             took it there"
            "Give an interval that holds every input, with room for that error";
        OutsideComparisonInterval { low: f32, high: f32 }
            "the difference of two compared values lay outside its interval, about ({low}, {high})"
            "Give an interval that holds both operands";
        TooCloseToCompare { gap: f32 }
            "two values were too close to compare: they tied, or differed by less than the gap of \
             about {gap}"
            "Compare with a number between the values that occur, as in x > 64.5, and narrow the gap \
             by stating their interval";
        RootTooSmall
            "a standard deviation or a norm was too small to be within 1%, beside the largest that \
             the values' range allows"
            "State their interval when you encrypt them, use more depth or a smaller bound, or take \
             the root after decrypting";
        SquaresBeyondBound { bound: f64 }
            "the square of a standard deviation or a norm was beyond the context's bound of {bound}"
            "Use a larger bound, or scale the values down";
        ConditionNotBoolean
            "the condition of a selection held a value other than 0 and 1"
            "Give it a comparison or booleans; to blend, write c * a + (1 - c) * b";
        ExactConditionNotBoolean
            "the condition of a selection held a value other than 0 and 1, and an exact array cannot \
             be compared with zero"
            "Encrypt the condition as booleans";
        ExactValueBeyondBound "a value to encrypt is beyond the context's bound" "Use a larger bound";
        ExactOperandBeyondBound
            "a plain operand is beyond the context's bound or decimals" "Use a context with more";
        ExactResultBeyondBound
            "a result is beyond the context's bound"
            "Use a larger bound: it must cover sums and products too";
        InvalidSecurity { bits: u32 } "security is {bits}" "Give 128, 192 or 256";
        InvalidBound { bound: f64 } "bound is {bound}" "Give a positive, finite number";
        InvalidScale { scale: f64 } "the scale is {scale}" "Give a number such as 2^40";
        ScaleDrifts
            "the bound or the scale is not a positive number at every level"
            "Use a scale near the primes' size";
        TooManyShares { shares: u64 } "cannot share {shares} decryptions" "Ask for at most 2^40";
        TooPrecise { precision: u32, bound: f64 }
            "precision {precision} with bound {bound} needs more digits than double-precision numbers \
             keep: precision + log2(bound) must be at most 48"
            "Lower one, or use an exact context";
        ScaleTooSmall { precision: u32, bound: f64, needs_bits: f64, has_bits: f64 }
            "these primes need a scale of 2^{needs_bits:.1} for precision {precision} and bound \
             {bound}, and have 2^{has_bits:.1}"
            "Use a larger scale or special prime, or ask for less";
        PrimesTooSmall { level: usize, bound: f64, needs_bits: f64, has_bits: f64 }
            "with {level} products left, values up to {bound} need {needs_bits:.0} bits of primes, \
             and there are {has_bits:.0}"
            "Use a larger first prime, primes as large as the scale, or a smaller bound";
        TooManyDecimals { decimals: u32, limit: u32 }
            "{decimals} decimals are too many" "Use at most {limit}";
        InvalidExactBound { limit_bits: u64 }
            "the bound is out of range" "Use one from a unit of the last decimal to 2^{limit_bits}";
        IntegersTooWide { decimals: u128, limit_bits: u64 }
            "this bound, with the {decimals} decimals that products can reach, needs integers of over \
             {limit_bits} bits"
            "Use a smaller bound or depth, or fewer decimals";
        InvalidPlainModuli { limit: usize }
            "the plaintext moduli are unusable" "Give from 1 to {limit} distinct primes";
        PlainModuliTooSmall { needs_bits: u64 }
            "the plaintext moduli are too small: with its guard bits, this bound needs a product of \
             over {needs_bits} bits"
            "Give more or larger ones, or a smaller bound";
        PoolTooLarge { bytes: usize, limit: usize }
            "the pool would take {mib} MiB, and the limit is {most}" "Precompute less at a time"
            where mib = bytes >> 20, most = limit >> 20;
        InvalidThreadCount { count: i64, limit: usize }
            "cannot use {count} threads" "Give a number from 1 to {limit}";
        InvalidThreadVariable { text: String, limit: usize }
            "TENFOLD_THREADS is {text:?}" "Set it to a number from 1 to {limit}, or unset it";
        BadCell { column: ColumnId, row: usize, fault: CellFault }
            "{column} of row {row} {problem}"
            "{fix}" where problem = fault.problem(), fix = fault.fix();
        BadArgument { input: String, sample: usize, element: Option<usize>, fault: CellFault }
            "{part}sample {sample} of input {input:?} {problem}"
            "{fix}" where problem = fault.problem(), fix = fault.fix(),
                part = element.map(|at| format!("element {at} of ")).unwrap_or_default();
        OtherDecimals { found: u32, wanted: u32 }
            "the values have {found} decimals" "Give them {wanted}";
        NarrowWidth { given: usize, needed: usize }
            "a result does not fit a width of {given}" "Give a width of {needed}";
        BootstrapLevels { levels: usize } "levels is {levels}" "Give from 1 to 64";
        MagnifiedError
            "this factor makes the array's error larger than its values can be: an earlier small factor took them below the precision"
            "Multiply plain factors together first, or use more precision";
        EmptyPassphrase "the passphrase is empty, or is not text" "Give several words";
    }
    KeyMismatch {
        KeysDiffer "the values belong to different keys" "Encrypt them all under one";
        ContextsDiffer
            "the values belong to contexts with different parameters" "Encrypt them all under one";
        ExactContextsDiffer
            "the values name one key but differ in their parameters" "Encrypt them under one context";
        OtherModel { found: Kind }
            "this data holds {found} for another model, or another compilation of it"
            "Make the client from this model's spec";
        OtherClient { found: Kind }
            "this data holds {found} under another client's key"
            "Use one client to make the evaluation keys, encrypt and decrypt";
        WeightsForOtherClient
            "the model's weights are encrypted for another client than the one that made these \
             evaluation keys"
            "Use one client to make the public key and the evaluation keys";
        OtherLedger { path: PathBuf }
            "{file} counts the shares of another key" "Give each key a ledger of its own"
            where file = path.display();
        MixedSchemes "one is real and the other exact" "Use one context for both";
        WrongPassphrase "the passphrase is wrong, or the locked key was altered" "Try again";
    }
    MissingKey {
        NoSecretKey
            "this context is public, and has no secret key" "Use the context that it was made from";
        NoPublicKey
            "this context has no key to encrypt with" "Use a public copy of the secret context";
        NoRotationKey { step: usize }
            "there is no key to rotate by {step} slots, nor a few that add up to it"
            "Have the holder of the secret key include it";
        NoRelinearisationKey
            "there is no relinearisation key, which a product of encrypted values needs"
            "Have the holder of the secret key make one";
        NoExactRelinearisationKey
            "a product of encrypted values needs the relinearisation key"
            "Load them with a public context that has it";
        NoBootstrappingKeys
            "an array has run out of levels, and this context has no keys to bootstrap it"
            "Use a public context that has all the keys";
        WrongKeyCount { needs: usize, got: u32 }
            "the model needs {needs} keys, and got {got}"
            "Send the evaluation keys as the client makes them";
        Locked "this key is locked" "Give its passphrase";
    }
    Security {
        NoRandomness { cause: String }
            "the operating system gave no randomness ({cause})"
            "Allow this process to use its random source";
        InsecureModulus { bits: f64, degree: usize, security: u32, limit: u32 }
            "a modulus of {bits} bits at ring degree {degree} is below {security}-bit security, which \
             allows {limit} bits"
            "Use a larger ring degree or a smaller modulus; if {UNTRUSTED}";
        InsecureSparseKey { bits: f64, degree: usize, limit: u32, limit_degree: usize }
            "bootstrapping's sparse key is secure with up to {limit} bits of modulus at ring degree \
             {limit_degree}, and would have {bits} bits at degree {degree}"
            "If {UNTRUSTED}";
        ForeignSpecialPrimes
            "some special primes are not among bootstrapping's, so their keys are not known to be \
             secure together"
            "If {UNTRUSTED}";
        NoSecurityEstimate { degree: usize }
            "ring degree {degree} has no security estimate" "Use a power of two from 1024 to 131072";
        InvalidDegree { degree: usize } "{degree} is no ring degree" "Use a power of two";
        InvalidPrime { value: u64, degree: usize }
            "{value} cannot be a modulus at ring degree {degree}"
            "Use a prime below 2^60 that is 1 modulo {order}; if {UNTRUSTED}" where order = 2 * degree;
        InvalidPrimeCount { count: usize, limit: usize }
            "{count} primes cannot make a modulus" "Use from 1 to {limit}";
        RepeatedPrime "a prime appears twice in the modulus" "Use distinct primes";
        PlainModulusRepeated { modulus: u64 }
            "the plaintext modulus {modulus} is also a prime of the ciphertext modulus"
            "Use distinct primes";
        NoRingForPrimes
            "the given primes suit no ring" "Each must be 1 modulo twice the ring degree";
        NotPrime
            "a given modulus is not prime" "Use primes that are 1 modulo twice the ring degree";
        PrimeUnsuited { degree: usize }
            "a given modulus does not suit the ring" "Use primes that are 1 modulo {order}"
            where order = 2 * degree;
        NoPrimes "a list of primes is empty" "Give at least one in each, or leave them to Tenfold";
        BootstrapSecurity { security: u32 }
            "bootstrapping cannot give {security}-bit security: it needs a very long modulus and a \
             sparse secret, and has parameters for 128 bits only"
            "Give a depth, or ask for 128 bits";
        ModelTooWeak { security: u32, least: u32 }
            "this model's parameters give {security}-bit security, and at least {least} bits are \
             demanded"
            "Ask its owner to compile it for {least}-bit security";
        ModelNotShareable
            "this model has no bits to spare for a shared decryption"
            "Its owner must compile it to be shareable";
        ContextNotShareable
            "this context has no bits to spare for a shared decryption" "Make it shareable";
        ShareableBootstraps
            "this spec claims to be shareable and bootstraps, which keeps too little precision and \
             hides the noise from the client"
            "Do not share its results";
        NoRoomToFlood { output: String }
            "this spec claims to be shareable, but output {output:?} has no room below its tolerance \
             for a flood that hides its noise"
            "Its owner must compile it to be shareable";
        TooNoisyToShare
            "this reply has more noise than the flood hides: a sample is far from those that the model \
             was compiled with, or the server does not keep to its spec. This key will share nothing \
             more"
            "Make a new client, if you trust the server";
        ClientSharesSpent { shares: u64, left: u64, needs: u64 }
            "a key may share the decryptions of {shares} ciphertexts. This one has {left} left, and \
             the reply has {needs}"
            "Make a new client, or rotate a remote client's key";
        ContextSharesSpent { shares: u64 }
            "this would exceed the {shares} ciphertexts whose decryptions one key may share"
            "Use a new context, with more shares if need be";
        SharedAfterFork
            "this client came through a fork, so it cannot know what its parent has shared"
            "Save it before forking: it then keeps the count in a file";
    }
    Format {
        NotTenfoldData
            "this is not Tenfold data: it does not start with Tenfold's signature"
            "Give what Tenfold saved, encrypted or computed, unchanged and in binary mode";
        UnknownFormat { code: u16, version: u16 }
            "the data is of kind {code} in format version {version}, which this Tenfold does not \
             know: it is newer, or damaged"
            "Upgrade Tenfold, or copy the data again";
        WrongKind { found: Kind, wanted: Kind }
            "this data holds {found}" "Give {wanted} here instead";
        Truncated "the data ends too early: it is empty, or was truncated" "Copy or send it again";
        Damaged { sign: &'static str }
            "the data was altered or damaged: {sign}" "Copy or send it again";
        Malformed { what: String } "the data is malformed: {what}" "Make it again with Tenfold";
        LedgerDamaged { path: PathBuf }
            "{file} should hold the count of what this key has shared, and is damaged"
            "Make a new client" where file = path.display();
        NoteAltered
            "the reply's note of stand-ins was altered, or is another request's"
            "Get the reply from the server again";
        NoteMissing
            "this reply's request had stand-ins for bad samples, and nothing here says which"
            "If `tenfold encrypt` made it, use `tenfold decrypt` with its list of rows. Otherwise the \
             server dropped the note of them, as Tenfold's first release does: use a later one, or a \
             remote client";
        ReplyTooShort
            "the reply has fewer samples than its request" "Give the reply to that request";
        NotNumbers { column: ColumnId }
            "{column} holds values that are not real numbers" "Convert them";
        InvalidSteps { cause: String }
            "the spec's client steps are invalid: {cause}"
            "Get the spec again from the model's owner";
        StepsVersion { supported: i64 }
            "the spec's client steps are not of version {supported}, which this Tenfold reads"
            "Use the release that compiled the model";
        ScaledInOtherTypes { column: ColumnId, types: &'static str }
            "{column} would be scaled in {types}, whose rounding can change a tree's path"
            "Convert the table's numbers to float64";
        ScaledInOtherForm { column: ColumnId, given: &'static str, wanted: &'static str }
            "{column} is in {given}, whose zeros or rounding can change a tree's path"
            "Give {wanted}, as the samples were";
        OtherNumbers { found: &'static str, wanted: &'static str }
            "these are {found}, where {wanted} are needed"
            "Use reals with a real context, and integers with an exact one";
        UnwantedKind { found: Kind, wanted: &'static str }
            "this data holds {found}" "Give {wanted} here instead";
        LockTruncated "the locked key ends too early: it was truncated" "Copy it again";
        LockVersion { version: u16 }
            "the key is locked in format version {version}, which this Tenfold does not know: it is newer, or damaged"
            "Upgrade Tenfold, or copy the key again";
        LockCost "the locked key is damaged: its cost is out of bounds" "Copy it again";
        LockTooLarge "a locked file holds at most 1 GiB" "Lock only secret keys";
    }
    Shape {
        WrongInputCount { needs: usize, got: usize }
            "the model has {needs} inputs, not {got}" "Give one array for each";
        SampleCountsDiffer
            "the inputs hold different numbers of samples" "Give each the same number";
        TooManySamples { count: usize, limit: usize }
            "{count} samples exceed the limit of {limit} at once" "Split the batch";
        SizesDiffer { left: usize, right: usize }
            "the operands have {left} and {right} values" "Give them one size";
        InvalidArraySize { size: usize, limit_bytes: usize }
            "an encrypted array of {size} values is outside the limits: from 1 to 2^30 values, in at \
             most {gib} GiB"
            "Split it" where gib = limit_bytes.div_ceil(1 << 30);
        TableTooLarge { rows: usize }
            "{rows} rows become over 2^30 values, which is the limit" "Split them";
        TableWidth { found: usize, wanted: usize }
            "the table has {found} columns, and the model takes {wanted}"
            "Give the columns that it was fitted on, in their order";
        AbsentColumns { names: Vec<String> } "the table lacks the columns {names:?}" "Add them";
        RepeatedColumn { name: String } "the column {name:?} appears more than once" "Keep one";
        ColumnLengths { first: usize, other: usize }
            "one column has {first} values, and another {other}" "Give one value a row";
        InputNames { wanted: Vec<String> }
            "the model has the inputs {wanted:?}"
            "Give a tensor for each, in that order or by name";
        InputShape { input: String, found: Vec<usize>, sample: Vec<usize> }
            "input {input:?} has shape {found:?}, and one sample has {sample:?}"
            "Reshape it, with the samples along the first axis";
        UnevenArguments
            "the inputs hold different numbers of samples" "Give as many for each";
        TensorSize { shape: Vec<usize>, values: usize }
            "{values} values do not fill the shape {shape:?}"
            "Give a shape that starts with the number of samples, and a value for each place";
        ShapeTooLarge { shape: Vec<usize> }
            "an array of shape {shape:?} is beyond 2^30 values" "Split it";
        TooManyAxes { axes: usize, limit: usize }
            "the shape has {axes} axes, and the limit is {limit}" "Merge some of them";
        UnfilledShape { values: usize, shape: Vec<usize> }
            "{values} values do not fill the shape {shape:?}" "Make the two agree";
        NoBroadcast { left: Vec<usize>, right: Vec<usize> }
            "the shape {left:?} does not broadcast with {right:?}"
            "From the last axis back, give them equal lengths, or a length of 1";
        NoMatrixProduct { left: Vec<usize>, right: Vec<usize> }
            "cannot take the matrix product of shapes {left:?} and {right:?}"
            "Give a vector or a matrix that has a row for each place of the array's last axis";
        NoSuchAxis { axis: usize, axes: usize }
            "axis {axis} is not among the array's {axes}" "Use one that it has";
        NoSuchPlace { place: usize, count: usize }
            "place {place} is outside the array" "Give places below {count}";
        TooManyTerms { terms: usize }
            "an irregular move of {terms} terms is beyond the limit of 2^30" "Split it";
        InvalidOperation { fault: &'static str }
            "the operation does not fit its operands: {fault}" "Check the shapes and the axes";
        NoConvolution { images: Vec<usize>, kernels: Vec<usize> }
            "cannot convolve shape {images:?} with {kernels:?}"
            "Give (batch, channels, height, width), and (filters, channels, rows, columns)";
        WindowTooLarge { kernel: [usize; 2], images: Vec<usize>, padded: [usize; 2] }
            "a window of {kernel:?} does not fit images of shape {images:?}, padded to {padded:?}"
            "Use a smaller window or more padding";
    }
    Unsupported {
        PartTooLarge { kind: Kind, bytes: usize, limit: usize }
            "one part of {kind} takes {bytes} bytes, and the limit is {limit}" "Use smaller tensors";
        ModelTooLarge { key_bytes: usize, request_bytes: usize, key_limit: usize, request_limit: usize }
            "the model needs {keys} MiB of keys and {request} MiB for each group of samples; the \
             limits are {most_keys} and {most_request} MiB"
            "Use a smaller model"
            where keys = key_bytes >> 20, request = request_bytes >> 20,
                most_keys = key_limit >> 20, most_request = request_limit >> 20;
        WeightsTooLarge { bytes: usize, limit: usize }
            "the encrypted weights would take {mib} MiB; the limit is {most} MiB"
            "Use a smaller model or batch" where mib = bytes >> 20, most = limit >> 20;
        NoRoomForEncryptedWeights
            "this model's parameters leave no room for the noise of encrypted weights"
            "Compile it for encrypted weights";
        WeightsEncrypted { purpose: &'static str }
            "this model's weights are encrypted, and {purpose} needs them plain"
            "Use the model that they were encrypted from";
        UnboundedNoise
            "TenSEAL's integers have no bound on their noise, which Tenfold's files need"
            "Store them in TenSEAL's format";
        NoAuxiliaryPrimes "there are too few primes" "Use a smaller modulus";
        ForkedWhileLoading
            "this process was forked while a key was being loaded" "Load keys before forking";
        InvalidSimdVariable { text: String, available: String }
            "TENFOLD_SIMD is {text:?}, but this CPU runs only {available}"
            "Name one of them, or unset it";
    }
    Memory {
        OutOfMemory { bytes: u64 }
            "this process could not get {mib} MiB of memory" "Give it more, or split the data"
            where mib = bytes >> 20;
    }
}
