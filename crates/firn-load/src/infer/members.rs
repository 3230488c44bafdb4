//! The columns of a JSON file: the keys of its top-level objects.

use std::collections::HashMap;

use firn_formats::{Block, DocumentFormat, Mapping, Origin, Run, Target};
use firn_types::variant::{Cell, Node, Object, Variant};
use firn_types::{Code, Column, Error, Result, SqlType};

use super::sample::Gatherer;
use super::{Clues, Inspector, check_width};
use crate::StagedFile;

pub const NOT_AN_OBJECT: Code = Code::new(100069, "22P02");

impl Inspector<'_> {
    /// A name comes once for each thread and spelling that met it.
    pub fn members(&self, file: &StagedFile, format: &DocumentFormat) -> Result<Vec<Member>> {
        let new = || Members {
            inspector: self,
            file,
            format,
            found: Vec::new(),
            places: HashMap::new(),
            names: HashMap::new(),
            is_mapped: false,
        };
        let mut members: Vec<Member> = self.sample(file, new)?.into_iter().flat_map(|members| members.found).collect();
        members.sort_by_key(|member| member.first_seen);
        Ok(members)
    }
}

pub struct Member {
    pub key: Vec<u8>,
    pub name: String,
    /// The record, and the key's place among those written in it.
    first_seen: (u64, usize),
    needs_type: bool,
    pub clues: Clues,
    /// Some document has it and another key of the same name.
    pub has_twin: bool,
    /// The first member of its name, and the last record in which any of them was.
    eldest: usize,
    last_seen: Option<u64>,
    /// The member that last followed this one, which in most files saves looking the next key up.
    next: usize,
}

struct Members<'a> {
    inspector: &'a Inspector<'a>,
    file: &'a StagedFile,
    format: &'a DocumentFormat,
    found: Vec<Member>,
    places: HashMap<Vec<u8>, usize>,
    names: HashMap<String, usize>,
    is_mapped: bool,
}

impl Gatherer for Members<'_> {
    fn mapping(&mut self, _: &Block, _: usize) -> Result<Option<Mapping>> {
        Ok((!std::mem::replace(&mut self.is_mapped, true)).then(|| {
            let column = Column::new(0, "$1", SqlType::Variant);
            let whole = Target::new(Origin::Path(Vec::new()), column);
            Mapping { targets: vec![whole], ..Mapping::default() }
        }))
    }

    fn add(&mut self, run: &Run<'_>, rows: usize) -> Result<()> {
        for (cell, record) in run.columns[0].cells().zip(run.good_records()).take(rows) {
            let Cell::Bytes(document) = cell else { continue };
            match Variant::packed(document).node() {
                Node::Object(object) => self.add_object(object, run, record)?,
                Node::Null => {}
                _ if self.inspector.is_lenient => {}
                _ => {
                    let error = Error::data(NOT_AN_OBJECT, "The record is not an object, so it has no column names")
                        .with_hint("If the file is an array of objects, set STRIP_OUTER_ARRAY = TRUE.");
                    return Err(run.records.place(record, None, error).in_file(&self.file.name));
                }
            }
        }
        Ok(())
    }
}

impl Members<'_> {
    fn add_object(&mut self, object: Object<'_>, run: &Run<'_>, record: usize) -> Result<()> {
        let (known, mut previous) = (self.found.len(), None::<usize>);
        for (key, value) in object.iter() {
            let likely = previous.map_or(0, |previous| self.found[previous].next);
            let place = match self.found.get(likely) {
                Some(member) if member.key == key => likely,
                _ => self.place_of(key)?,
            };
            if let Some(previous) = previous.replace(place) {
                self.found[previous].next = place;
            }
            let (eldest, now) = (self.found[place].eldest, Some(run.rows_before + record as u64));
            self.found[place].has_twin |= std::mem::replace(&mut self.found[eldest].last_seen, now) == now;
            if self.found[place].needs_type {
                let value = as_loaded(value.node(), self.format);
                self.found[place].clues.add_json(value, self.inspector.grammar);
            }
        }
        if self.found.len() > known {
            // A variant sorts its keys, but a table's columns should come as the file has them.
            let written = key_places(&run.records.text(record));
            for member in &mut self.found[known..] {
                let place = written.get(&member.key).copied().unwrap_or(usize::MAX);
                member.first_seen = (run.rows_before + record as u64, place);
            }
        }
        Ok(())
    }

    fn place_of(&mut self, key: &[u8]) -> Result<usize> {
        if let Some(place) = self.places.get(key) {
            return Ok(*place);
        }
        let (place, name) = (self.found.len(), self.inspector.folded(&String::from_utf8_lossy(key)));
        check_width(place + 1)?;
        let needs_type = (self.inspector.needs_type)(&name);
        self.found.push(Member {
            key: key.into(),
            eldest: *self.names.entry(name.clone()).or_insert(place),
            last_seen: None,
            has_twin: false,
            name,
            first_seen: (0, 0),
            needs_type,
            clues: Clues::default(),
            next: 0,
        });
        self.places.insert(key.into(), place);
        Ok(place)
    }
}

/// What TRIM_SPACE and NULL_IF make of a member that is loaded by name.
fn as_loaded<'a>(value: Node<'a>, format: &DocumentFormat) -> Node<'a> {
    let Node::Text(text) = value else { return value };
    let text = if format.trim_space { text.trim_ascii() } else { text };
    if format.null_if.iter().any(|null| null.as_bytes() == text) { Node::Null } else { Node::Text(text) }
}

/// The place of each key in an object's text, which is sound but may hold words such as `NaN` that are not JSON.
pub fn key_places(text: &[u8]) -> HashMap<Vec<u8>, usize> {
    let (mut places, mut depth, mut at) = (HashMap::new(), 0, 0);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => {
                let mut strings = serde_json::Deserializer::from_slice(&text[at..]).into_iter::<String>();
                let Some(Ok(string)) = strings.next() else { break };
                at += strings.byte_offset();
                if depth == 1 && text[at..].trim_ascii_start().starts_with(b":") {
                    places.entry(string.into_bytes()).or_insert(at);
                }
                continue;
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    places
}
