//! Every kernel: an id, the parameters that it needs beside its arguments, and the function that runs it.
//!
//! Equality, hashing, the name in EXPLAIN and the codec all derive from this list. The function sees only its
//! parameters and a [`Batch`], so two equal kernels cannot calculate different things.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::ArrayRef;
use chrono_tz::Tz;
use firn_types::{Collation, Result, SqlType, Structure};
use serde::{Deserialize, Serialize};

use crate::functions::bits::{self, Bitwise};
use crate::functions::calendar::{self, Unit};
use crate::functions::encoding::{self, Method};
use crate::functions::encryption::{self, Mode};
use crate::functions::javascript::{self, Script};
use crate::functions::numeric::{self, FloatFunction};
use crate::functions::parts::{self, Part};
use crate::functions::regexp::{self, Goal, Pattern};
use crate::functions::search::{self, Wanted};
use crate::functions::variant::array_agg::{self, Direction};
use crate::functions::variant::arrays::{self, Edit};
use crate::functions::variant::{construct, extract, hash, inspect, json, key, kinds, nested, objects, sets, xml};
use crate::functions::weeks::{self, Weeks};
use crate::functions::{
    addresses, aggregate, characters, collated, conversion, digest, estimates, like, math, moments, number_format,
    number_text, random, sketches, statistics, substring, text, words, zones,
};
use crate::typing::arithmetic::{self, Operator};
use crate::typing::convert::{self, Conversion};
use crate::typing::decimal::{Rounding, Shape};
use crate::typing::rows::Batch;
use crate::typing::sign::{self, SignChange};
use crate::typing::{collation, stored_time};

macro_rules! kernels {
    ($($id:ident $({ $($parameter:ident: $of:ty),* })? => $run:path,)*) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub(crate) enum Kernel {
            $($id $({ $($parameter: $of),* })?,)*
        }

        impl Kernel {
            #[cfg(test)]
            pub const IDS: &[&str] = &[$(stringify!($id)),*];

            pub fn run(&self, batch: &Batch<'_>) -> Result<ArrayRef> {
                match self {
                    $(Kernel::$id $({ $($parameter),* })? => $run(batch $($(, Clone::clone($parameter))*)?),)*
                }
            }

            pub fn name(&self) -> String {
                match self {
                    $(Kernel::$id $({ $($parameter),* })? => spell(stringify!($id), &[$($($parameter),*)?]),)*
                }
            }
        }
    };
}

kernels! {
    Cast { conversion: Arc<Conversion> } => convert::run_cast,
    DayOf => convert::run_day_of,
    JoinTime { has_nanos: bool } => stored_time::run_join,
    Instant => stored_time::run_instant,
    WholeMicros => stored_time::run_whole_micros,
    MovePoint => conversion::run_move_point,
    FormatTime { format: String, zone: Option<Tz> } => conversion::run_format_time,
    FormatNumber { format: String } => number_text::run_format_number,
    PlainNumber { format: String, lenient: bool } => number_format::run_plain_number,

    Remainder => arithmetic::run_remainder,
    Numbers { operator: Operator, left: Shape, right: Shape } => arithmetic::run_numbers,
    Floats { operator: Operator } => arithmetic::run_floats,
    DaysBetween => arithmetic::run_days_between,
    ShiftDate { operator: Operator } => arithmetic::run_shift_date,
    ChangeSign { change: SignChange } => sign::run_change_sign,
    OneNan => sign::run_one_nan,
    FloatKey => sign::run_float_key,
    OfFloats { function: FloatFunction } => numeric::run_of_floats,
    RoundFloat { rounding: Rounding, decimals: i8 } => numeric::run_round_float,
    RoundNumber { rounding: Rounding, decimals: i8, from: Shape, to: Shape } => numeric::run_round_number,
    Factorial => math::run_factorial,
    Haversine => math::run_haversine,
    WidthBucket { is_float: bool } => math::run_bucket,
    Bits { operation: Bitwise } => bits::run_of_numbers,
    BitsOfBytes { operation: Bitwise, pads_left: Option<bool> } => bits::run_of_bytes,
    BitmapPlace { is_bucket: bool } => sketches::run_place,
    BitmapCount => sketches::run_count,
    BitmapOf => sketches::run_of,
    HllEstimate => estimates::run_distinct,
    DigestEstimate => estimates::run_percentile,
    Uniform => random::run_uniform,
    Normal => random::run_normal,
    Zipf => random::run_zipf,
    RandomText => random::run_text,

    NarrowSum { shape: Shape } => aggregate::run_narrow_sum,
    FloatToKey => aggregate::run_float_to_key,
    KeyToFloat => aggregate::run_key_to_float,
    OnlyValue => aggregate::run_only_value,
    Variance { is_sample: bool, scale: u8 } => statistics::run_variance,
    Pack { element: Option<SqlType>, directions: Vec<Direction>, distinct: bool } => array_agg::run_pack,

    DateAdd { unit: Unit, zone: Option<Tz> } => calendar::run_add,
    DateDiff { unit: Unit, zone: Option<Tz>, weeks: Weeks } => calendar::run_difference,
    DateTrunc { unit: Unit, zone: Option<Tz>, weeks: Weeks } => calendar::run_truncate,
    LastDay { unit: Unit } => calendar::run_last_day,
    InZone { is_instant: bool } => zones::run_in_zone,
    ConvertTimezone => zones::run_convert_zone,
    DatePart { part: Part } => parts::run_part,
    NameOf { names: String } => parts::run_name_of,
    DateFromParts => parts::run_date_from_parts,
    FromClock => moments::run_from_clock,
    AtTime => moments::run_at_time,
    TimeSlice { unit: Unit, origin: i64, is_end: bool } => moments::run_slice,
    MonthsBetween => moments::run_months_between,
    WeekPart { part: Part, weeks: Weeks } => weeks::run_part,
    NearestDay { step: i64 } => weeks::run_nearest,

    Concat => text::run_concat,
    ByteLength => text::run_byte_length,
    Substr => substring::run_substring,
    Left => substring::run_left,
    Right => substring::run_right,
    SplitPart => substring::run_split_part,
    LikePattern { escape: Option<char> } => like::run_like_pattern,
    CollationKey { collation: Collation } => collation::run_key,
    RespellLetters { collation: Collation } => collated::run_respell_letters,
    RespellMatches { collation: Collation } => collated::run_respell_matches,
    Replace => characters::run_replace,
    Translate => characters::run_translate,
    Pad { at_start: bool } => characters::run_pad,
    Ascii => characters::run_ascii,
    Unicode => characters::run_unicode,
    Chr => characters::run_character,
    Utf8 { lenient: bool } => characters::run_utf8,
    Repeat => characters::run_repeat,
    PositionFrom => text::run_position_from,
    SomeBytes { from_end: bool } => substring::run_some_bytes,
    Search { wanted: Wanted } => search::run,
    Token => words::run_token,
    Tokens => words::run_tokens,
    InitCap => words::run_init_cap,
    EditDistance => words::run_edit_distance,
    JaroWinkler => words::run_jaro_winkler,
    Soundex { keeps_second: bool } => words::run_soundex,
    Regexp { goal: Goal, constant: Option<Pattern> } => regexp::run,
    ParseUrl { lenient: bool } => addresses::run_parse_url,
    ParseIp { kind: String, lenient: bool } => addresses::run_parse_ip,
    Sha1 => digest::run_sha1,
    EightBytes { start: usize } => digest::run_eight_bytes,
    NamedUuid => digest::run_named_uuid,
    ToBase64 { line: usize, signs: [u8; 3] } => encoding::run_to_base64,
    FromBase64 { signs: [u8; 3], lenient: bool } => encoding::run_from_base64,
    Compress { method: Method } => encoding::run_compress,
    Decompress { method: Method } => encoding::run_decompress,
    Encrypt { mode: Mode } => encryption::run_encrypt,
    Decrypt { mode: Mode, lenient: bool } => encryption::run_decrypt,
    EncryptRaw { mode: Mode } => encryption::run_encrypt_raw,
    DecryptRaw { mode: Mode, lenient: bool } => encryption::run_decrypt_raw,
    JavaScript { script: Arc<Script>, zone: Tz } => javascript::run,
    JavaScriptRows { script: Arc<Script>, zone: Tz, is_partition: bool } => javascript::run_rows,


    ToVariant { from: Option<SqlType> } => construct::run_to_variant,
    AsVariant { structure: Structure } => nested::run_as_variant,
    ArrayConstruct { types: Vec<Option<SqlType>> } => construct::run_array,
    ObjectConstruct { types: Vec<Option<SqlType>>, keeps_null: bool } => construct::run_object,
    Split => construct::run_split,
    Get => extract::run_member,
    GetPath => extract::run_at_path,
    GetIgnoreCase => extract::run_member_in_any_case,
    XmlGet => extract::run_child_element,
    Hash { types: Vec<Option<SqlType>> } => hash::run_hash,
    TypeOf => kinds::run_type_of,
    IsKind { kinds: Vec<String> } => kinds::run_is,
    KeepKind { kinds: Vec<String>, keeps: bool } => kinds::run_keep,
    ObjectKeys => inspect::run_object_keys,
    ArraySize => inspect::run_array_size,
    ArrayContains => inspect::run_array_contains,
    ArrayToString { zone: Tz } => inspect::run_array_to_string,
    EditArray { edit: Edit } => arrays::run_edit,
    ArrayRange => arrays::run_range,
    ArrayRepeat => arrays::run_repeat,
    ArrayDistinct => sets::run_distinct,
    ArrayShared { is_shared: bool } => sets::run_shared,
    ArrayPosition => sets::run_position,
    ArrayExtreme { is_max: bool } => sets::run_extreme,
    ObjectInsert => objects::run_insert,
    ObjectPick { is_kept: bool } => objects::run_pick,
    ArraysToObject => objects::run_of_arrays,
    ArraysZip => objects::run_zip,
    ParseJson { allows_duplicates: bool, lenient: bool } => json::run_parse,
    CheckJson => json::run_check,
    ToJson { zone: Tz } => json::run_to_json,
    ParseXml => xml::run_parse,
    CheckXml => xml::run_check,
    ToXml { zone: Tz } => xml::run_write,
    VariantKey => key::run_key,
    NumberKey { orders: bool, zone: Tz } => key::run_number_key,
    RowHash { is_exact: bool } => crate::typing::identity::run_row_hash,
    WithKey => key::run_with_key,
    WithoutKey => key::run_without_key,
}

impl Kernel {
    pub fn is_volatile(&self) -> bool {
        match self {
            Kernel::JavaScript { script, .. } | Kernel::JavaScriptRows { script, .. } => script.varies,
            _ => matches!(self, Kernel::Encrypt { .. } | Kernel::EncryptRaw { .. }),
        }
    }

    /// Whether a NULL argument always gives NULL.
    pub fn is_strict(&self) -> bool {
        use Kernel::*;
        !matches!(
            self,
            ArrayConstruct { .. }
                | ObjectConstruct { .. }
                | Hash { .. }
                | RowHash { .. }
                | Pack { .. }
                | OnlyValue
                | EditArray { .. }
                | ArrayRepeat
                | ArrayPosition
                | ArrayContains
                | ObjectInsert
                | JavaScript { .. }
                | Encrypt { .. }
                | Decrypt { .. }
                | EncryptRaw { .. }
                | DecryptRaw { .. }
        )
    }
}

/// `DateAdd` and its parameters as `date_add[Days(1), None]`.
pub(crate) fn spell(id: &str, parameters: &[&dyn Debug]) -> String {
    let mut name = String::new();
    for letter in id.chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    if parameters.is_empty() { name } else { format!("{name}{parameters:?}") }
}
