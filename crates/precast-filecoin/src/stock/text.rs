//! Bytes as people copy them from a block explorer, a log or a database: hex or base64.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use crate::RequestError;
use crate::request::json::file_text;

/// The proof in a file that holds it raw, in hex or in base64.
///
/// A raw proof is never mistaken for text: a compressed point starts with a byte that is not ASCII, and an
/// aggregate holds many of those.
pub fn read_proof(file: &[u8]) -> Result<Vec<u8>, RequestError> {
    let is_printable = |c: char| c.is_ascii_graphic() || c.is_whitespace();
    match file_text(file) {
        Ok(text) if text.chars().all(is_printable) => decode(&text),
        _ => Ok(file.to_vec()),
    }
}

/// Decodes hex, bare or after `0x` or PostgreSQL's `\x`, or base64 in either alphabet. White space and
/// enclosing quotes are ignored.
pub(super) fn decode(text: &str) -> Result<Vec<u8>, RequestError> {
    let joined: String = text.split_whitespace().collect();
    let text = joined.trim_matches(['"', '\'']);
    let digits = ["0x", "0X", r"\x"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
    if digits.chars().all(|c| c.is_ascii_hexdigit()) {
        return hex::decode(digits).map_err(|error| RequestError::new(format_args!("not hex: {error}")));
    }
    let standard = text.trim_end_matches('=').replace('-', "+").replace('_', "/");
    BASE64_STANDARD_NO_PAD
        .decode(standard)
        .map_err(|error| RequestError::new(format_args!("neither hex nor base64: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_proof() {
        let proof = [0xab, 0xff, 0xfe, 0x01];
        let utf16 = b"\xff\xfeq\0/\0/\0+\0A\0Q\0\r\0\n\0";
        let spellings: [&[u8]; 10] = [
            &proof,
            b"abfffe01",
            b"0xABFFFE01\n",
            b" \\xabfffe01",
            b"ab ff\r\nfe 01",
            b"q//+AQ==\n",
            b"q__-AQ",
            b"\"q//+\nAQ==\"",
            b"\xef\xbb\xbfq//+AQ==",
            utf16,
        ];
        for file in spellings {
            assert_eq!(read_proof(file).unwrap(), proof, "{file:?}");
        }
    }

    #[test]
    fn base64_may_start_as_hex_does() {
        assert_eq!(decode("0xzz").unwrap(), [0xd3, 0x1c, 0xf3]);
    }

    #[test]
    fn other_text_is_an_error_and_other_bytes_are_raw() {
        assert!(read_proof(b"abfffe0").unwrap_err().to_string().contains("not hex"));
        assert!(read_proof(b"{\"proof\": 1}").unwrap_err().to_string().contains("neither hex nor base64"));
        assert_eq!(read_proof(&[0; 192]).unwrap(), [0; 192]);
    }
}
