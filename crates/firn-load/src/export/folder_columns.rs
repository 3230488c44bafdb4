//! Adds to each record the values of its file's `key=value` folders, which its part would otherwise lose.

use std::collections::HashMap;

use firn_formats::csv::{Census, Dialect};
use firn_formats::{CsvFormat, FileFormat, Lines, RecordDelimiter};
use firn_types::{Error, Result};
use serde::de::IgnoredAny;

use crate::StagedFile;
use crate::discover::{FolderValue, Sniffed, folder_values};

pub struct FolderColumns {
    folders: Vec<FolderValue>,
    file: String,
    /// `None` for JSON.
    csv: Option<CsvFormat>,
    width: usize,
}

impl FolderColumns {
    /// Those that are neither in the file's header nor in the URL of the parts' own folder.
    pub fn new(file: &StagedFile, sniffed: &Sniffed, output_url: &str) -> FolderColumns {
        let (mut folders, kept) = (folder_values(&file.url), folder_values(output_url));
        folders
            .retain(|folder| !kept.contains(folder) && !sniffed.names.iter().flatten().any(|name| folder.is_for(name)));
        let csv = if let FileFormat::Csv(format) = &sniffed.format { Some(format.clone()) } else { None };
        FolderColumns { folders, file: file.name.clone(), csv, width: sniffed.width }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.folders.iter().map(|folder| folder.key.as_str())
    }

    pub fn add_to_header(&self, header: &mut Vec<u8>) -> Result<()> {
        if let Some(format) = self.csv.as_ref().filter(|_| !self.folders.is_empty()) {
            let (fields, own) = (self.fields(format, self.keys().map(Some))?, std::mem::take(header));
            push_with_fields(header, &own, &fields, format);
        }
        Ok(())
    }

    pub fn add_to(&self, lines: Lines) -> Result<Lines> {
        if self.folders.is_empty() {
            return Ok(lines);
        }
        if let Some(format) = &self.csv
            && Census::of_text(&Dialect::new(format), &lines.text, true).misfits(Some(self.width)) > 0
        {
            return Err(self.refusal(&format!("not all of them have {} fields", self.width)));
        }
        let values = || self.folders.iter().map(|folder| folder.value.as_deref());
        let fields = self.csv.as_ref().map(|format| self.fields(format, values())).transpose()?.unwrap_or_default();
        let (mut wider, mut start) = (Lines::default(), 0);
        for end in lines.ends {
            let line = &lines.text[std::mem::replace(&mut start, end)..end];
            match &self.csv {
                Some(format) => push_with_fields(&mut wider.text, line, &fields, format),
                None => self.push_with_members(&mut wider.text, line)?,
            }
            wider.ends.push(wider.text.len());
        }
        Ok(wider)
    }

    /// Each with a separator before it.
    fn fields<'v>(&self, format: &CsvFormat, values: impl Iterator<Item = Option<&'v str>>) -> Result<Vec<u8>> {
        let delimiter = format.field_delimiter.as_ref().ok_or_else(|| self.refusal("it has no separator"))?;
        let mut fields = Vec::new();
        for value in values {
            fields.extend_from_slice(delimiter);
            let Some(value) = value else { continue };
            let is_sign = |byte: u8| [format.quote, format.escape, format.escape_unenclosed].contains(&Some(byte));
            if !value.bytes().any(|byte| is_sign(byte) || delimiter.contains(&byte) || b"\r\n".contains(&byte)) {
                fields.extend_from_slice(value.as_bytes());
                continue;
            }
            let quote = format.quote.ok_or_else(|| self.refusal("a value needs quotes, and it has none"))?;
            fields.push(quote);
            for byte in value.bytes() {
                if byte == quote || Some(byte) == format.escape {
                    fields.push(format.escape.unwrap_or(quote));
                }
                fields.push(byte);
            }
            fields.push(quote);
        }
        Ok(fields)
    }

    fn push_with_members(&self, output: &mut Vec<u8>, line: &[u8]) -> Result<()> {
        let not_an_object = || self.refusal("not all its documents are plain JSON objects");
        let body = line.trim_ascii_end().strip_suffix(b"}").ok_or_else(not_an_object)?;
        output.extend_from_slice(body);
        for FolderValue { key, value } in &self.folders {
            // Few documents have the key's letters anywhere, and only those are parsed.
            if !key.is_ascii() || line.windows(key.len()).any(|letters| letters.eq_ignore_ascii_case(key.as_bytes())) {
                let members: HashMap<String, IgnoredAny> = serde_json::from_slice(line).map_err(|_| not_an_object())?;
                if members.keys().any(|own| own.to_uppercase() == key.to_uppercase()) {
                    continue;
                }
            }
            let comma = if output.trim_ascii_end().ends_with(b"{") { "" } else { "," };
            output.extend(format!("{comma}{}:{}", serde_json::json!(key), serde_json::json!(value)).bytes());
        }
        output.extend_from_slice(&line[body.len()..]);
        Ok(())
    }

    fn refusal(&self, why: &str) -> Error {
        let key = self.keys().next().unwrap_or_default();
        Error::unsupported(format!("adding the folder {key}=... to the records of '{}', as {why}", self.file))
            .with_hint("Write the parts below a folder of the same name, or `firn load` the files.")
    }
}

/// A blank row, also one of bare separators, stays blank.
fn push_with_fields(output: &mut Vec<u8>, line: &[u8], fields: &[u8], format: &CsvFormat) {
    let record = match &format.record_delimiter {
        RecordDelimiter::Bytes(end) => line.strip_suffix(&end[..]),
        _ => line.strip_suffix(b"\r\r\n").or(line.strip_suffix(b"\r\n")).or(line.strip_suffix(b"\n")),
    };
    let record = record.unwrap_or(line);
    output.extend_from_slice(record);
    let delimiter = format.field_delimiter.as_deref().unwrap_or_default();
    if !record.iter().all(|byte| delimiter.contains(byte)) {
        output.extend_from_slice(fields);
    }
    output.extend_from_slice(&line[record.len()..]);
}
