//! Name lookups, none of which leaves the sandbox.
//!
//! Every name gets an address of its own from 198.18.0.0/15. A connection to that address is then judged as one to
//! the name, and only if it is allowed does the supervisor look the name up.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Mutex, MutexGuard, PoisonError};

const FIRST_ADDRESS: u32 = Ipv4Addr::new(198, 18, 0, 1).to_bits();
/// Past it, new names fail to resolve.
const MAX_NAMES: usize = (1 << 17) - 2;
const HEADER_BYTES: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];
const SERVER_FAILURE: u8 = 2;

#[derive(Default)]
pub struct Names(Mutex<Table>);

#[derive(Default)]
struct Table {
    names: Vec<String>,
    places: HashMap<String, usize>,
}

impl Names {
    pub fn name_of(&self, address: IpAddr) -> Option<String> {
        let IpAddr::V4(address) = address else { return None };
        self.lock().names.get(address.to_bits().checked_sub(FIRST_ADDRESS)? as usize).cloned()
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn address_of(&self, name: String) -> Option<Ipv4Addr> {
        if name.rsplit('.').next() == Some("localhost") {
            return Some(Ipv4Addr::LOCALHOST);
        }
        let Table { names, places } = &mut *self.lock();
        if !places.contains_key(&name) && names.len() < MAX_NAMES {
            places.insert(name.clone(), names.len());
            names.push(name.clone());
        }
        places.get(&name).map(|at| Ipv4Addr::from_bits(FIRST_ADDRESS + *at as u32))
    }

    /// Only an A record is ever given. What is not a query gets no reply.
    pub fn reply(&self, query: &[u8]) -> Option<Vec<u8>> {
        let (header, question) = query.split_first_chunk::<HEADER_BYTES>()?;
        if header[2] & 0xf8 != 0 || header[4..6] != [0, 1] {
            return None;
        }
        let (mut labels, mut rest) = (Vec::new(), question);
        while let (length @ 1.., after) = rest.split_first()? {
            let (label, after) = after.split_at_checked((*length).into()).filter(|_| *length < 64)?;
            labels.push(str::from_utf8(label).ok().filter(|label| !label.contains('.'))?);
            rest = after;
        }
        let (name, kind) = (labels.join(".").to_ascii_lowercase(), rest.get(1..3)?);
        let question = question.get(..question.len() - rest.len() + 5).filter(|_| name.len() <= 253)?;
        let address = (kind == TYPE_A).then(|| self.address_of(name));
        let code = if address == Some(None) { SERVER_FAILURE } else { 0 };
        let answers = address.flatten().is_some().into();
        let mut reply =
            vec![header[0], header[1], 0x84 | header[2], 0x80 | code, 0, 1, 0, answers, 0, 0, 0, 0];
        reply.extend(question);
        if let Some(Some(address)) = address {
            // The question's name, A, IN, an hour to live, four bytes.
            reply.extend([0xc0, HEADER_BYTES as u8, 0, 1, 0, 1, 0, 0, 0x0e, 0x10, 0, 4]);
            reply.extend(address.octets());
        }
        Some(reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] = b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x03API\x04test\0\0\x01\0\x01";

    #[test]
    fn a_name_keeps_its_address_and_the_address_gives_it_back() {
        let names = Names::default();
        let reply = names.reply(QUERY).unwrap();
        assert_eq!(names.reply(QUERY).unwrap(), reply);
        assert_eq!(names.name_of((*reply.last_chunk::<4>().unwrap()).into()).unwrap(), "api.test");
        assert_eq!(names.name_of([198, 18, 0, 2].into()), None);
    }

    #[test]
    fn past_their_number_only_new_names_fail() {
        let names = Names::default();
        let first = names.reply(QUERY).unwrap();
        let last = (1..131_070).fold(None, |_, n| names.address_of(n.to_string()));
        assert_eq!(last, Some([198, 19, 255, 254].into()));
        let refusal = names.reply(&[&QUERY[..13], b"new", &QUERY[16..]].concat()).unwrap();
        assert_eq!((refusal[3] & 0xf, refusal.len()), (SERVER_FAILURE, QUERY.len()));
        assert_eq!(names.reply(QUERY).unwrap(), first);
    }

    #[test]
    fn no_damage_to_a_query_is_a_panic() {
        let names = Names::default();
        for at in 0..QUERY.len() {
            assert_eq!(names.reply(&QUERY[..at]), None);
            for byte in 0..=u8::MAX {
                names.reply(&[&QUERY[..at], &[byte], &QUERY[at + 1..]].concat());
            }
        }
    }
}
