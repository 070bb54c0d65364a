//! JSON as the protobuf mapping allows it and as editors save it. Large values are borrowed, not copied.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use rayon::prelude::*;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::error::require;
use crate::list::List;
use crate::{RequestError, SectorSize};

/// More fields than any of our objects has.
const MAX_FIELDS: usize = 64;
/// More vanilla proofs than any circuit holds. An empty one takes many times the room of its text.
const MAX_ITEMS: usize = 1 << 16;

const CONFIG: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
/// The groups of four base64 characters that one thread decodes at a time.
const GROUPS_IN_CHUNK: usize = 1 << 16;

/// The text of a file, in the encoding that its byte-order mark names.
pub(crate) fn file_text(bytes: &[u8]) -> Result<Cow<'_, str>, RequestError> {
    // JSON starts in ASCII, so UTF-16 without a mark has a zero in its first unit.
    let unmarked = match bytes {
        [_, 0, ..] => UTF_16LE,
        [0, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, encoding, is_malformed) = unmarked.decode(bytes);
    require!(!is_malformed, "not JSON: it is not valid {}", encoding.name());
    Ok(text)
}

/// The text of a payload. Programs write those, always in UTF-8.
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, RequestError> {
    str::from_utf8(bytes).map_err(|error| {
        RequestError::new(format_args!("not JSON: byte {} is not UTF-8", error.valid_up_to()))
    })
}

/// Tells a file that was cut short from one that is wrong.
pub(crate) fn syntax_error(error: serde_json::Error) -> RequestError {
    use serde_json::error::Category;
    match error.classify() {
        Category::Eof => RequestError::new(format_args!("the JSON is truncated: {error}")),
        Category::Data => RequestError::new(error),
        Category::Syntax | Category::Io => RequestError::new(format_args!("not valid JSON: {error}")),
    }
}

/// Decodes long base64 in the standard alphabet. `None` leaves a text to the decoder that names its faults.
fn decode_in_parallel(text: &[u8]) -> Option<Vec<u8>> {
    if text.len() <= 4 * GROUPS_IN_CHUNK {
        return None;
    }
    let engine = GeneralPurpose::new(&STANDARD, CONFIG);
    // Only the last group may be short or padded.
    let groups = (text.len() - 1) / 4;
    let (body, last) = text.split_at(4 * groups);
    let mut bytes = vec![0; 3 * (groups + 1)];
    let (body_bytes, last_bytes) = bytes.split_at_mut(3 * groups);
    let last_length = engine.decode_slice(last, last_bytes).ok()?;
    let chunks = body.par_chunks(4 * GROUPS_IN_CHUNK).zip(body_bytes.par_chunks_mut(3 * GROUPS_IN_CHUNK));
    let is_whole = chunks.all(|(chunk, out)| engine.decode_slice(chunk, out) == Ok(out.len()));
    bytes.truncate(3 * groups + last_length);
    is_whole.then_some(bytes)
}

/// An object whose fields are taken by name, in either `snake_case` or `camelCase`.
pub(crate) struct Object<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Object<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, RequestError> {
        require!(!text.trim().is_empty(), "it is empty, where a JSON object should be");
        serde_json::from_str(text).map_err(syntax_error)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// Removes a field. One that is absent or null reads as its type's default.
    pub(crate) fn take(&mut self, name: &'static str) -> Field<'a> {
        let value = self.position(name).map(|i| self.0.remove(i).1.get());
        Field { name, value: value.filter(|&value| value != "null") }
    }

    /// Refuses a field that nobody took: a misspelt name would otherwise read as zero.
    pub(crate) fn finish(self) -> Result<(), RequestError> {
        require!(self.0.is_empty(), "unknown field `{}`", self.0[0].0);
        Ok(())
    }

    fn position(&self, name: &str) -> Option<usize> {
        fn letters(name: &str) -> impl Iterator<Item = u8> {
            name.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
        }
        self.0.iter().position(|(key, _)| letters(key).eq(letters(name)))
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        use serde::de::Error;
        while let Some(key) = map.next_key::<String>()? {
            if self.has(&key) {
                return Err(A::Error::custom(format_args!("field `{key}` is given twice")));
            }
            if self.0.len() == MAX_FIELDS {
                return Err(A::Error::custom(format_args!("more than {MAX_FIELDS} fields")));
            }
            self.0.push((key, map.next_value()?));
        }
        Ok(self)
    }
}

/// One field's JSON text.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    name: &'static str,
    value: Option<&'a str>,
}

impl<'a> Field<'a> {
    pub(crate) fn object(self) -> Result<Object<'a>, RequestError> {
        Object::parse(self.value.unwrap_or("{}")).map_err(|error| error.within(self.name))
    }

    pub(crate) fn objects(self) -> Result<Vec<Object<'a>>, RequestError> {
        let List(items): List<Object<'a>, MAX_ITEMS> = serde_json::from_str(self.value.unwrap_or("[]"))
            .map_err(|_| self.is_not(format_args!("a list of at most {MAX_ITEMS} objects")))?;
        Ok(items)
    }

    pub(crate) fn is_present(self) -> bool {
        self.value.is_some()
    }

    pub(crate) fn string(self) -> Result<Cow<'a, str>, RequestError> {
        let Some(value) = self.value else { return Ok("".into()) };
        match self.unquoted() {
            Some(plain) if !plain.contains('\\') => Ok(plain.into()),
            _ => serde_json::from_str::<String>(value).map(Cow::from).map_err(|_| self.is_not("a string")),
        }
    }

    pub(crate) fn boolean(self) -> Result<bool, RequestError> {
        self.value.unwrap_or("false").parse().map_err(|_| self.is_not("true or false"))
    }

    /// A whole number, bare or quoted. `1e3` and `1000.0` pass while a double holds them exactly.
    pub(crate) fn integer<T: TryFrom<u64>>(self) -> Result<T, RequestError> {
        let text = self.scalar();
        let exact = |x: &f64| x.fract() == 0.0 && (0.0..2f64.powi(53)).contains(x);
        let value = text.parse::<u64>().ok().or_else(|| text.parse().ok().filter(exact).map(|x| x as u64));
        let expected = format_args!("a whole number of at most {} bits", 8 * size_of::<T>());
        value.and_then(|value| value.try_into().ok()).ok_or_else(|| self.is_not(expected))
    }

    /// A number of bytes, or a sector size by name.
    pub(crate) fn size(self) -> Result<u64, RequestError> {
        self.integer()
            .or_else(|_| self.scalar().parse().map(SectorSize::bytes))
            .map_err(|_| self.is_not("a sector size"))
    }

    /// An enum's number, given as that or as its name.
    pub(crate) fn variant(self, names: &[&str]) -> Result<usize, RequestError> {
        let by_name = names.iter().position(|name| name.eq_ignore_ascii_case(self.scalar()));
        by_name
            .or_else(|| self.integer().ok().filter(|&number| number < names.len()))
            .ok_or_else(|| self.is_not(format_args!("one of {}", names[1..].join(", "))))
    }

    /// Base64 in either alphabet, with or without padding and line breaks.
    pub(crate) fn bytes(self) -> Result<Vec<u8>, RequestError> {
        if let Some(bytes) = self.unquoted().and_then(|text| decode_in_parallel(text.as_bytes())) {
            return Ok(bytes);
        }
        let text = self.string()?;
        let decoded = GeneralPurpose::new(&STANDARD, CONFIG).decode(&*text).or_else(|_| {
            let alphabet = if text.contains(['-', '_']) { &URL_SAFE } else { &STANDARD };
            GeneralPurpose::new(alphabet, CONFIG).decode(text.split_ascii_whitespace().collect::<String>())
        });
        decoded.map_err(|error| RequestError::new(format_args!("{} is not base64: {error}", self.name)))
    }

    pub(crate) fn list_of_bytes(self) -> Result<Vec<Vec<u8>>, RequestError> {
        let List(items): List<&RawValue, MAX_ITEMS> = serde_json::from_str(self.value.unwrap_or("[]"))
            .map_err(|_| self.is_not(format_args!("a list of at most {MAX_ITEMS} base64 strings")))?;
        let decode = |(i, item): (usize, &RawValue)| {
            let item = Field { name: "it", value: Some(item.get()) };
            item.bytes().map_err(|error| error.within(format_args!("{}[{i}]", self.name)))
        };
        items.into_iter().enumerate().map(decode).collect()
    }

    /// A string as it is written, with its escapes.
    fn unquoted(self) -> Option<&'a str> {
        self.value?.strip_prefix('"')?.strip_suffix('"')
    }

    fn scalar(self) -> &'a str {
        self.value.unwrap_or("0").trim_matches('"').trim()
    }

    fn is_not(self, expected: impl fmt::Display) -> RequestError {
        RequestError::new(format_args!(
            "{} is {:.40}, not {expected}",
            self.name,
            self.value.unwrap_or("null")
        ))
    }
}
