//! Values that are written as text with a unit. No error repeats the text.

use std::borrow::Cow;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use reeve_proxy::settings::Rate;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, Error};

const MAX_SIZE: u64 = 1 << 40;
const MAX_COUNT: usize = 1_000_000;
const MAX_INTERVAL: Duration = Duration::from_hours(365 * 24);

/// An address to listen on. A port alone means loopback.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Listen(pub SocketAddr);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Size(pub u64);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Count(pub usize);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Interval(pub Duration);

/// An interval that may be zero.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Delay(pub Duration);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct RateLimit(pub Rate);

/// Gives each type `FromStr`, `Deserialize` and `JsonSchema`, from its parser and the words for what it expects.
macro_rules! written_as_text {
    ($($type:ident: $parse:expr, $expected:literal;)*) => {$(
        impl FromStr for $type {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $parse(text.trim().to_ascii_lowercase().as_str()).map($type).ok_or(concat!("expected ", $expected))
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
            }
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", "description": concat!("Expects ", $expected, ".") })
            }
        }
    )*};
}

written_as_text! {
    Listen: address, "an IP address and a port, such as `127.0.0.1:7411` or `[::1]:7411`";
    Size: size, "a size from 1 byte to 1024 GiB, such as `65536`, `512KiB` or `16MiB`";
    Count: count, "a whole number from 1 to 1000000";
    Interval: interval, "a time from 1 ms to 365 days with its unit, such as `500ms`, `30s`, `5min` or `2h`";
    Delay: delay, "a time of up to 365 days with its unit, such as `0s`, `500ms` or `5s`";
    RateLimit: rate, "one or more calls in a second or longer, such as `10/s`, `60/min` or `100/5min`";
}

fn address(text: &str) -> Option<SocketAddr> {
    match text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>() {
        Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().ok(),
    }
}

fn count(text: &str) -> Option<usize> {
    text.parse().ok().filter(|count| (1..=MAX_COUNT).contains(count))
}

fn size(text: &str) -> Option<u64> {
    let (number, unit) = split_unit(text);
    let unit: u64 = match unit {
        "" | "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" | "ki" => 1 << 10,
        "mib" | "mi" => 1 << 20,
        "gib" | "gi" => 1 << 30,
        _ => return None,
    };
    unit.checked_mul(number.parse().ok()?).filter(|size| (1..=MAX_SIZE).contains(size))
}

fn delay(text: &str) -> Option<Duration> {
    let (number, unit) = split_unit(text);
    time_unit(unit)?.checked_mul(number.parse().ok()?).filter(|delay| *delay <= MAX_INTERVAL)
}

fn interval(text: &str) -> Option<Duration> {
    delay(text).filter(|interval| !interval.is_zero())
}

fn rate(text: &str) -> Option<Rate> {
    let (calls, period) = text.split_once('/')?;
    let period = time_unit(period.trim()).or_else(|| interval(period.trim()))?;
    (period.subsec_nanos() == 0).then_some(Rate { calls: calls.trim().parse().ok()?, period })
}

fn time_unit(unit: &str) -> Option<Duration> {
    Some(match unit {
        "ms" => Duration::from_millis(1),
        "s" | "sec" | "second" | "seconds" => Duration::from_secs(1),
        "m" | "min" | "minute" | "minutes" => Duration::from_mins(1),
        "h" | "hr" | "hour" | "hours" => Duration::from_hours(1),
        "d" | "day" | "days" => Duration::from_hours(24),
        _ => return None,
    })
}

fn split_unit(text: &str) -> (&str, &str) {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    (&text[..text.len() - unit.len()], unit.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_write_them() {
        assert_eq!("16 MiB".parse(), Ok(Size(16 << 20)));
        assert_eq!("2kB".parse(), Ok(Size(2000)));
        assert_eq!("5min".parse(), Ok(Interval(Duration::from_secs(300))));
        for (text, calls, seconds) in [("60/min", 60, 60), ("10 / s", 10, 1), ("100/5m", 100, 300)] {
            let RateLimit(rate) = text.parse().unwrap();
            assert_eq!((rate.calls.get(), rate.period.as_secs()), (calls, seconds));
        }
        for text in ["7411", "localhost:7411", "127.0.0.1:7411"] {
            assert_eq!(text.parse(), Ok(Listen(([127, 0, 0, 1], 7411).into())));
        }
    }

    #[test]
    fn zero_overflow_and_doubt_are_refused() {
        for text in ["0", "-1", "1.5MiB", "16M", "99999999999999GiB", ""] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
        for text in ["30", "0s", "s", "4000000000d"] {
            assert!(text.parse::<Interval>().is_err(), "{text}");
        }
        for text in ["60", "0/min", "5/ms", "5/0s", "5/week"] {
            assert!(text.parse::<RateLimit>().is_err(), "{text}");
        }
        for text in [":7411", "example.com:80", "127.0.0.1", "70000"] {
            assert!(text.parse::<Listen>().is_err(), "{text}");
        }
    }
}
