//! Sector sizes, and sizes as people write them.

use std::fmt;
use std::str::FromStr;

use crate::NameError;

/// A sector size for which proofs are registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum SectorSize {
    /// 2 KiB, for tests.
    KiB2,
    /// 8 MiB, for tests.
    MiB8,
    /// 512 MiB, for tests.
    MiB512,
    /// 32 GiB.
    GiB32,
    /// 64 GiB.
    GiB64,
}

impl SectorSize {
    /// Every size, in the order of the `registered_proof` numbers.
    pub const ALL: [Self; 5] = [Self::KiB2, Self::MiB8, Self::MiB512, Self::GiB32, Self::GiB64];

    /// The size in bytes.
    pub const fn bytes(self) -> u64 {
        match self {
            Self::KiB2 => 2 << 10,
            Self::MiB8 => 8 << 20,
            Self::MiB512 => 512 << 20,
            Self::GiB32 => 32 << 30,
            Self::GiB64 => 64 << 30,
        }
    }

    /// The registered size of exactly this many bytes.
    pub fn from_bytes(bytes: u64) -> Option<Self> {
        Self::ALL.into_iter().find(|size| size.bytes() == bytes)
    }

    /// The size's part of a circuit id, such as `32g`.
    pub const fn name(self) -> &'static str {
        ["2k", "8m", "512m", "32g", "64g"][self as usize]
    }

    /// Whether the main network uses this size.
    pub const fn is_production(self) -> bool {
        matches!(self, Self::GiB32 | Self::GiB64)
    }

    /// The 32-byte nodes in a sector: the leaves of its trees.
    pub(crate) const fn nodes(self) -> usize {
        (self.bytes() / 32) as usize
    }
}

impl fmt::Display for SectorSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["2 KiB", "8 MiB", "512 MiB", "32 GiB", "64 GiB"][*self as usize])
    }
}

impl FromStr for SectorSize {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        // No sector has a decimal size, so `32GB` can only mean 32 GiB.
        parse_size(text.trim().trim_end_matches(['b', 'B']))
            .ok()
            .and_then(Self::from_bytes)
            .ok_or_else(|| NameError::new(text, "a sector size: 2k, 8m, 512m, 32g or 64g"))
    }
}

/// Reads a number of bytes such as `32GiB`, `32 gib`, `32G`, `1.5T` or `4096`.
///
/// `K`, `M`, `G` and `T`, alone or with `i` or `iB`, are powers of 1024; `KB` to `TB` are powers of 1000.
pub fn parse_size(text: &str) -> Result<u64, NameError> {
    let error = || NameError::new(text, "a size such as 24GiB, 512M or a number of bytes");
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let scale = match unit {
        "" | "b" => 1,
        _ => {
            let (prefix, rest) = unit.split_at_checked(1).ok_or_else(error)?;
            let power = "kmgt".find(prefix).ok_or_else(error)? as u32 + 1;
            match rest {
                "" | "i" | "ib" => 1024u128.pow(power),
                "b" => 1000u128.pow(power),
                _ => return Err(error()),
            }
        }
    };
    let (whole, fraction) = number.trim_end().split_once('.').unwrap_or((number.trim_end(), ""));
    if fraction.starts_with('+') {
        return Err(error());
    }
    let digits: u64 = format!("{whole}{fraction}").parse().map_err(|_| error())?;
    let divisor = 10u128.checked_pow(fraction.len() as u32).filter(|&d| d == 1 || scale > 1);
    (u128::from(digits) * scale / divisor.ok_or_else(error)?).try_into().map_err(|_| error())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for text in ["32GiB", "32 gib", "32G", " 32Gi ", "34359738368", "32768M", "0.03125T"] {
            assert_eq!(parse_size(text), Ok(32 << 30), "{text}");
            assert_eq!(text.parse(), Ok(SectorSize::GiB32), "{text}");
        }
        assert_eq!(parse_size("32GB"), Ok(32_000_000_000));
        assert_eq!("32GB".parse(), Ok(SectorSize::GiB32));
        for text in ["", "G", "-1G", "1,5G", "1.5", "32 gigs", "1.2.3G", ".+5G", "99999999999T", "3é"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
