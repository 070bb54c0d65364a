//! Sizes in messages.

use std::fmt;

use bytesize::ByteSize;

/// A number of bytes, displayed in binary units.
///
/// ```
/// use precast_io::Size;
///
/// assert_eq!(Size(512).to_string(), "512 B");
/// assert_eq!(Size(9 << 29).to_string(), "4.50 GiB");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.2}", ByteSize(self.0).display().iec()))
    }
}
