//! The names that are remembered, and the connections to the agents' port, which alone is real here.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{advance, timeout};

use super::{PUBLIC, World};
use crate::dial::{Naming, Place};
use crate::lanes::Lanes;

#[tokio::test(start_paused = true)]
async fn a_name_is_looked_up_again_after_ten_seconds_or_too_many_others() {
    let world = World::resolving_to(&[PUBLIC]);
    let is_looked_up = async |number: usize| {
        let place = Place::parse(&format!("n{number}.test"), Some(80)).unwrap();
        assert!(world.egress.gateway().dialler().resolve(&place, Naming::Operator).await.is_ok());
        world.net.lookups.lock().pop().is_some()
    };
    for (milliseconds, expected) in [(0, true), (9999, false), (1, true)] {
        advance(Duration::from_millis(milliseconds)).await;
        assert_eq!(is_looked_up(0).await, expected);
    }
    for number in 1..=1024 {
        assert!(!is_looked_up(0).await && is_looked_up(number).await);
    }
    assert!(is_looked_up(0).await);
}

#[test]
fn a_connection_past_their_number_waits_until_another_ends() {
    let (runtime, lanes) = Lanes::start().unwrap();
    runtime.block_on(async {
        let (world, listener) = (World::resolving_to(&[]), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let (gateway, address) = (world.egress.gateway(), listener.local_addr().unwrap());
        // These stand for open connections, each of which would take two descriptors.
        let _others = gateway.drain.slots.try_acquire_many(16_383).unwrap();
        tokio::spawn(crate::doors::http::serve(gateway.clone(), listener, lanes, None));
        let ask = async || {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
            stream
        };
        let is_answered = async |stream: &mut TcpStream, millis| {
            timeout(Duration::from_millis(millis), stream.read_u8()).await.is_ok_and(|byte| byte.is_ok())
        };
        let (mut last, mut past) = (ask().await, ask().await);
        assert!(is_answered(&mut last, 30_000).await && !is_answered(&mut past, 200).await);
        drop(last);
        assert!(is_answered(&mut past, 30_000).await);
    });
}
