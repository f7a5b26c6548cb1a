//! Comparing what would be written with a text, without making a copy of it.

use std::io::{self, Write};

/// Accepts only the bytes that it holds, in order.
pub struct Expected<'a>(&'a [u8]);

impl Write for Expected<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.strip_prefix(bytes).ok_or(io::ErrorKind::InvalidData)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn writes_exactly(text: &[u8], write: impl FnOnce(&mut Expected) -> io::Result<()>) -> bool {
    let mut expected = Expected(text);
    write(&mut expected).is_ok() && expected.0.is_empty()
}
