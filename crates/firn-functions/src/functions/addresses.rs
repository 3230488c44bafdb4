//! URLs and IP addresses, taken apart as OBJECT values.

use std::net::IpAddr;

use arrow::array::ArrayRef;
use firn_types::convert::excerpt;
use firn_types::variant::{Builder, Node};
use firn_types::{Result, SqlType};

use super::text::text_argument;
use super::variant::finish;
use super::{Call, Family, Function, needs_constant};
use crate::error::invalid_value;
use crate::kernels::Kernel;
use crate::typing::Typed;
use crate::typing::rows::Batch;

pub(super) const FUNCTIONS: &[Function] = &[
    Family::Text
        .scalar(&["PARSE_URL"], "url [, permissive]", 1..=2, |call| {
            let lenient = call.constant(1, 0..=1)? == Some(1);
            Ok(call.caster.kernel(Kernel::ParseUrl { lenient }, [text_argument(&call, 0)?], SqlType::Object))
        })
        .docs("The parts of a URL, as written. If `permissive` is 1, a bad URL gives an OBJECT with an `error`.")
        .example("select parse_url('https://example.com:81/a?b=c'):parameters:b::varchar", "c"),
    Family::Text
        .scalar(&["PARSE_IP"], "address, 'INET' or 'CIDR' [, permissive]", 2..=3, parse_ip)
        .docs("The host and numbers of an IP address, and with `/bits` the ends of its network.")
        .example("select parse_ip('10.0.0.1/8', 'inet'):ipv4_range_end", "184549375"),
];

type Fault = &'static str;

fn write_objects(
    batch: &Batch<'_>,
    lenient: bool,
    add_members: impl Fn(&str, &mut Builder) -> Result<(), Fault>,
) -> Result<ArrayRef> {
    let mut builder = Builder::default();
    builder.keeps_last_duplicate = true;
    batch.write_rows(|row, out| {
        row.check_batch(out, 3 * row.size())?;
        builder.begin_object();
        match add_members(row.text(0), &mut builder) {
            Err(fault) if lenient => add(&mut builder, "error", text(fault)),
            Err(fault) => return Err(invalid_value(format!("Cannot parse '{}': {fault}", excerpt(row.bytes(0))))),
            Ok(()) => {}
        }
        builder.end();
        finish(&mut builder, out)
    })
}

fn text(text: &str) -> Node<'_> {
    Node::Text(text.as_bytes())
}

fn add(builder: &mut Builder, key: &str, value: Node<'_>) {
    builder.key(key.as_bytes());
    builder.node(value);
}

/// What comes before the first `separator`, and what follows it.
fn cut(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// A URL library would put the parts in their normal form, which Snowflake does not.
pub(crate) fn run_parse_url(batch: &Batch<'_>, lenient: bool) -> Result<ArrayRef> {
    write_objects(batch, lenient, |url, builder| {
        let is_scheme =
            |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(&b));
        let (scheme, rest) = url.split_once(':').filter(|(name, _)| is_scheme(name)).ok_or("scheme not specified")?;
        let (rest, fragment) = cut(rest, '#');
        let (rest, query) = cut(rest, '?');
        let (authority, path) = match rest.strip_prefix("//").map(|rest| cut(rest, '/')) {
            Some((authority, path)) => (Some(authority).filter(|host| !host.is_empty()), path),
            None => (None, Some(rest)),
        };
        let with_port = authority.and_then(|authority| authority.rsplit_once(':'));
        let (host, port) = with_port.filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit())).unzip();
        let keys = ["scheme", "host", "port", "path", "query", "fragment"];
        for (key, part) in keys.into_iter().zip([Some(scheme), host.or(authority), port, path, query, fragment]) {
            add(builder, key, part.map_or(Node::Null, text));
        }
        builder.key(b"parameters");
        let Some(query) = query else {
            builder.node(Node::Null);
            return Ok(());
        };
        builder.begin_object();
        for (key, value) in query.split('&').filter(|pair| !pair.is_empty()).map(|pair| cut(pair, '=')) {
            add(builder, key, value.map_or(Node::Null, text));
        }
        builder.end();
        Ok(())
    })
}

fn parse_ip(call: Call<'_>) -> Result<Typed> {
    let kind = call.arguments[1].constant_text().map(str::to_lowercase).filter(|kind| kind == "inet" || kind == "cidr");
    let kind = kind.ok_or_else(|| needs_constant(call.name, &call.arguments[1], "'INET' or 'CIDR'"))?;
    let lenient = call.constant(2, 0..=1)? == Some(1);
    Ok(call.caster.kernel(Kernel::ParseIp { kind, lenient }, [text_argument(&call, 0)?], SqlType::Object))
}

pub(crate) fn run_parse_ip(batch: &Batch<'_>, kind: String, lenient: bool) -> Result<ArrayRef> {
    write_objects(batch, lenient, |address, builder| {
        let (host, prefix) = cut(address, '/');
        let (family, width, bits) = match host.parse().map_err(|_| "not an IP address")? {
            IpAddr::V4(address) => (4, 32, address.to_bits().into()),
            IpAddr::V6(address) => (6, 128, address.to_bits()),
        };
        let length = |digits: &str| digits.parse::<u32>().ok().filter(|length| *length <= width).ok_or("invalid mask");
        let prefix = prefix.map(length).transpose()?;
        let rest = prefix.map(|length| u128::MAX.unbounded_shr(128 - width + length));
        let ends = rest.into_iter().flat_map(|rest| [("_range_start", bits & !rest), ("_range_end", bits | rest)]);
        for (suffix, bits) in ends.chain([("", bits)]) {
            match family {
                4 => add(builder, &format!("ipv4{suffix}"), Node::Integer(bits as i64)),
                _ => add(builder, &format!("hex_ipv6{suffix}"), text(&format!("{bits:032X}"))),
            }
        }
        add(builder, "family", Node::Integer(family));
        add(builder, "host", text(host));
        add(builder, "ip_type", text(&kind));
        add(builder, "netmask_prefix_length", prefix.map_or(Node::Null, |length| Node::Integer(length.into())));
        add(builder, "snowflake$type", text("ip_address"));
        builder.key(b"ip_fields");
        builder.begin_array();
        let aligned = bits << (128 - width);
        [96, 64, 32, 0].into_iter().for_each(|shift| builder.node(Node::Integer(((aligned >> shift) as u32).into())));
        builder.end();
        Ok(())
    })
}
