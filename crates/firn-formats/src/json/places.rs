//! The paths that documents have had so far, and what followed each the last time.
//!
//! The text from one member's value to the next one's, such as `,"name":`, is mostly the same in every document. It is
//! kept as a [`Link`], so that one comparison checks its grammar and identifies its key.

use std::collections::HashMap;

use firn_types::Extent;
use firn_types::variant::Step;

use crate::Origin;

pub const NONE: u32 = u32::MAX;
/// For a place that several origins name.
pub const SHARED: u32 = NONE - 1;
pub const LINK_BYTES: usize = 64;

/// Documents whose keys are data would grow the tree without end. Past these it is forgotten.
const MOST_PLACES: usize = 16 << 10;
const MOST_NAME_BYTES: usize = 1 << 20;
const RECENT_BITS: u32 = 12;

#[derive(Clone, Copy)]
pub struct Link {
    pub text: [u8; LINK_BYTES],
    /// More than [`LINK_BYTES`] until something has followed.
    pub len: u32,
    pub place: u32,
}

pub struct Place {
    /// To the next member of its parent, and to its own first member.
    pub links: [Link; 2],
    /// The serial number of the last object that had this member.
    pub seen_in: u64,
    /// Which of the origins it is.
    pub slot: u32,
    /// The place of its elements, other than those that an origin names.
    elements: u32,
    named_elements: Vec<(usize, u32)>,
    parent: u32,
    /// Only a member has one.
    name: Option<Extent>,
}

pub struct Places {
    pub places: Vec<Place>,
    /// Counts the objects that were opened.
    pub serial: u64,
    /// The walk gives up at a top-level key that no origin names.
    pub is_closed: bool,
    roots: usize,
    origins: Vec<Origin>,
    /// The slots of the origins that are names, by their upper case.
    named_slots: HashMap<String, Vec<u32>>,
    /// How many places and bytes of names the origins take.
    base: (usize, usize),
    names: Vec<u8>,
    members: HashMap<(u32, Vec<u8>), u32>,
    /// Spares most look-ups the map's hashing.
    recent: Vec<u32>,
}

impl Places {
    /// The first `roots` places are for whole documents. The origins lead from the first.
    pub fn new(roots: usize, origins: Vec<Origin>) -> Places {
        let mut named_slots: HashMap<_, Vec<_>> = HashMap::new();
        for (slot, origin) in (0..).zip(&origins) {
            if let Origin::Name { name, .. } = origin {
                named_slots.entry(name.to_uppercase()).or_default().push(slot);
            }
        }
        let (places, names, members, recent, base) = Default::default();
        let mut places =
            Places { places, serial: 0, is_closed: false, roots, origins, named_slots, base, names, members, recent };
        places.forget();
        places
    }

    /// Whether an origin has this name, in any case.
    pub fn is_named(&self, key: &str) -> bool {
        self.named_slots.contains_key(&key.to_uppercase())
    }

    /// Forgets all if there is much. Returns whether it did.
    #[inline(always)]
    pub fn forget_if_full(&mut self) -> bool {
        let is_full = self.exceeds(1);
        if is_full {
            self.forget();
        }
        is_full
    }

    #[inline(always)]
    fn exceeds(&self, times: usize) -> bool {
        self.places.len() > self.base.0 + times * MOST_PLACES
            || self.names.len() > self.base.1 + times * MOST_NAME_BYTES
    }

    #[cold]
    fn forget(&mut self) {
        self.places.clear();
        self.names.clear();
        self.members.clear();
        self.recent = vec![NONE; 1 << RECENT_BITS];
        for _ in 0..self.roots {
            self.add(NONE, None);
        }
        for (slot, origin) in (0..).zip(self.origins.clone()) {
            if let Origin::Path(steps) = origin {
                let place = steps.iter().fold(0, |parent, step| match step {
                    Step::Key(key) => self.find_or_add(parent, key.as_bytes()),
                    Step::Index(index) => self.named_element(parent, *index),
                });
                self.assign(place, slot);
            }
        }
        self.base = (self.places.len(), self.names.len());
    }

    #[inline(always)]
    pub fn name(&self, place: u32) -> Option<&[u8]> {
        self.places[place as usize].name.map(|name| name.of(&self.names))
    }

    #[inline(always)]
    pub fn element(&mut self, array: u32, index: usize) -> u32 {
        let Place { named_elements, elements, .. } = &self.places[array as usize];
        match named_elements.iter().find(|named| named.0 == index) {
            Some(&(_, place)) => place,
            None if *elements != NONE => *elements,
            None => {
                self.places[array as usize].elements = self.places.len() as u32;
                self.add(array, None)
            }
        }
    }

    /// `None` if one document has too many keys.
    pub fn member(&mut self, object: u32, name: &[u8]) -> Option<u32> {
        let mix = |hash: u64, word: u64| (hash.rotate_left(23) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let ends = [head_of(name), name.last_chunk().map_or(0, |last| u64::from_le_bytes(*last))];
        let index = (ends.into_iter().fold(mix(0, object.into()), mix) >> (64 - RECENT_BITS)) as usize;
        let recent = self.recent[index];
        if self.places.get(recent as usize).is_none_or(|place| place.parent != object)
            || self.name(recent) != Some(name)
        {
            if self.exceeds(2) || name.len() > MOST_NAME_BYTES {
                return None;
            }
            self.recent[index] = self.find_or_add(object, name);
        }
        Some(self.recent[index])
    }

    fn find_or_add(&mut self, object: u32, name: &[u8]) -> u32 {
        let place = *self.members.entry((object, name.to_vec())).or_insert(self.places.len() as u32);
        if place as usize == self.places.len() {
            self.add(object, Some(Extent { start: self.names.len() as u32, len: name.len() as u32 }));
            self.names.extend_from_slice(name);
            if object == 0 && !self.named_slots.is_empty() {
                let name = String::from_utf8_lossy(name);
                for slot in self.named_slots.get(&name.to_uppercase()).cloned().unwrap_or_default() {
                    if self.origins[slot as usize].matches_name(&name) {
                        self.assign(place, slot);
                    }
                }
            }
            if object == 0 && self.is_closed && self.places[place as usize].slot == NONE {
                self.places[place as usize].slot = SHARED;
            }
        }
        place
    }

    fn named_element(&mut self, array: u32, index: usize) -> u32 {
        let (new, named) = (self.places.len() as u32, &mut self.places[array as usize].named_elements);
        if let Some(&(_, place)) = named.iter().find(|named| named.0 == index) {
            return place;
        }
        named.push((index, new));
        self.add(array, None)
    }

    fn assign(&mut self, place: u32, slot: u32) {
        let own = &mut self.places[place as usize].slot;
        *own = if *own == NONE { slot } else { SHARED };
    }

    #[cold]
    fn add(&mut self, parent: u32, name: Option<Extent>) -> u32 {
        let links = [Link { text: [0; LINK_BYTES], len: NONE, place: NONE }; 2];
        self.places.push(Place {
            links,
            seen_in: 0,
            slot: NONE,
            elements: NONE,
            named_elements: Vec::new(),
            parent,
            name,
        });
        self.places.len() as u32 - 1
    }
}

/// The first eight bytes, as a number that sorts as they do.
#[inline(always)]
pub fn head_of(name: &[u8]) -> u64 {
    match name.first_chunk() {
        Some(head) => u64::from_be_bytes(*head),
        None => name.iter().zip((0..8).rev()).fold(0, |head, (&byte, place)| head | u64::from(byte) << (8 * place)),
    }
}
