//! The extension in which our own NIfTI files say what their header cannot.

use serde_json::{Value, json};

use super::header::{Field, Header};
use crate::{
    ArrayInfo, DataType, Result,
    array::extra_metadata::{self, ExtraMetadata},
    json,
};

/// After the header, the first of these bytes says whether extensions follow.
pub(crate) const FLAG_BYTES: usize = 4;
/// An extension starts with its length and its code.
const PREFIX_BYTES: usize = 8;
/// The code of plain text, which other tools pass over.
const COMMENT: u32 = 6;
const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Extension {
    pub extra: ExtraMetadata,
    /// The nodata, under the name of its type. A tool that changes the type may well keep the extension.
    nodata: Value,
}

impl Extension {
    pub fn new(extra: ExtraMetadata, nodata: Option<(&[u8], DataType)>) -> Self {
        let spelt = |(voxel, data_type): (_, DataType)| json!({ data_type.name(): data_type.json_of(voxel) });
        Self { extra, nodata: nodata.map(spelt).unwrap_or_default() }
    }

    /// Takes the first extension from the bytes after `header`, which `read` gives, if it is ours.
    pub(super) fn read(
        header: &Header,
        mut read: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let room = (header.number(Field::VOX_OFFSET) as usize)
            .saturating_sub(header.bytes.len() + FLAG_BYTES);
        let mut words = [[0; 4]; 3];
        if room > PREFIX_BYTES {
            read(words.as_flattened_mut())?;
        }
        let [flag, len, code] = words.map(u32::from_le_bytes);
        if flag != 1
            || code != COMMENT
            || !(PREFIX_BYTES..=room.min(MAX_BYTES)).contains(&(len as usize))
        {
            return Ok(Self::default());
        }
        let mut text = vec![0; len as usize - PREFIX_BYTES];
        read(&mut text)?;
        // Other writers pad with zeros, and their comments need not be JSON.
        let text = text.split(|&byte| byte == 0).next().unwrap_or_default();
        let fields = json::parse(text).unwrap_or_default();
        let extra = ExtraMetadata::from_json(&fields[extra_metadata::KEY])?;
        Ok(Self { extra, nodata: fields["voxfeed_nodata"].clone() })
    }

    /// The JSON of this extension, or `None` if it has nothing to say.
    pub fn text(&self) -> Option<String> {
        let extra = self.extra.to_json();
        (extra.is_some() || !self.nodata.is_null()).then(|| {
            json!({ extra_metadata::KEY: extra, "voxfeed_nodata": self.nodata }).to_string()
        })
    }

    /// The bytes of an extension that holds `text` and has `spare` bytes more.
    pub fn len_for(text: &str, spare: usize) -> usize {
        (PREFIX_BYTES + text.len() + spare).next_multiple_of(16)
    }

    /// The flag, and an extension of `len` bytes with `text`.
    pub fn bytes(text: &str, len: usize) -> Vec<u8> {
        let mut bytes = [1, len as u32, COMMENT].map(u32::to_le_bytes).concat();
        bytes.extend(text.as_bytes());
        bytes.resize(FLAG_BYTES + len, b' ');
        bytes
    }

    pub(super) fn describe(&self, header: &Header, info: &mut ArrayInfo) {
        if self.extra.place.as_ref().is_some_and(|place| header.gives(place)) {
            self.extra.give_place(info);
        }
        self.extra.describe_channels(info);
        if let Some(nodata) = info.data_type.voxel_of_json(&self.nodata[info.data_type.name()]) {
            (info.fill, info.nodata) = (nodata.clone(), Some(nodata));
        }
    }
}
