//! The choice of a SIMD instruction set, at run time.

use std::sync::OnceLock;

use tenfold_base::{Error, Result};

/// An instruction set that this CPU is known to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Backend(pub(crate) Isa);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Isa {
    Portable,
    #[cfg(target_arch = "aarch64")]
    Neon,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx512Ifma,
}

impl Backend {
    pub const PORTABLE: Self = Self(Isa::Portable);

    /// All that this CPU can run, slowest first.
    pub fn available() -> Vec<Self> {
        #[allow(unused_mut)]
        let mut found = vec![Self::PORTABLE];
        // Every such CPU has it.
        #[cfg(target_arch = "aarch64")]
        found.push(Self(Isa::Neon));
        #[cfg(target_arch = "x86_64")]
        {
            let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
            let avx512 =
                avx2 && is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq");
            let ifma = avx512 && is_x86_feature_detected!("avx512ifma");
            let sets = [(avx2, Isa::Avx2), (avx512, Isa::Avx512), (ifma, Isa::Avx512Ifma)];
            found.extend(sets.into_iter().filter(|set| set.0).map(|set| Self(set.1)));
        }
        found
    }

    /// The one that `TENFOLD_SIMD` names, else the fastest.
    pub fn current() -> Result<Self> {
        static CURRENT: OnceLock<Backend> = OnceLock::new();
        if let Some(backend) = CURRENT.get() {
            return Ok(*backend);
        }
        let wanted = std::env::var("TENFOLD_SIMD").unwrap_or_default();
        let available = Self::available();
        let matches = |b: &&Self| wanted.is_empty() || b.name().eq_ignore_ascii_case(wanted.trim());
        let backend = *available.iter().rfind(matches).ok_or_else(|| {
            let mut names: Vec<_> = available.iter().map(|backend| backend.name()).collect();
            names.dedup();
            Error::InvalidSimdVariable { text: wanted, available: names.join(", ") }
        })?;
        Ok(*CURRENT.get_or_init(|| backend))
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Isa::Portable => "portable",
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => "neon",
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 | Isa::Avx512Ifma => "avx512",
        }
    }
}
