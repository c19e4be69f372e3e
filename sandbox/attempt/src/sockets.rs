//! Reaching a server. Where there is a reply to be had, only that counts.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::{self as unix, UnixDatagram, UnixListener, UnixStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketType};

use crate::Outcome;

/// How long a datagram's reply is waited for, unless `PATIENT` is set.
const BRIEF: Duration = Duration::from_millis(300);
const LONG: Duration = Duration::from_secs(20);
/// How often a race must go each way.
const RACES: u32 = 200;

pub(crate) fn attempt(words: &[&str]) -> Outcome {
    Some(match *words {
        ["tcp", address] => TcpStream::connect(address).and_then(echo),
        ["tcp-to-the-end", address] => TcpStream::connect(address).and_then(to_the_end),
        ["tcp-after", refused, address] => after(refused, address),
        ["tcp-fast-open", address] => fast_open(address.parse().ok()?),
        ["udp", address] => udp(address),
        ["unix", path] => UnixStream::connect(path).map(drop),
        ["unix-racing", path] => race_to(path),
        ["unix-abstract", name] => {
            unix::SocketAddr::from_abstract_name(name).and_then(|it| UnixStream::connect_addr(&it)).map(drop)
        }
        ["unix-datagram", path] => UnixDatagram::unbound().and_then(|socket| send_to(&socket, path)),
        ["unix-datagram-pair", path] => UnixDatagram::pair().and_then(|(one, other)| {
            send_to(&one, path)?;
            // On a pair that can reach only its peer, that is where it has gone.
            other.set_nonblocking(true)?;
            other.recv(&mut [0]).err().map(drop).ok_or(io::ErrorKind::ConnectionRefused.into())
        }),
        ["own-sockets"] => own_sockets(),
        ["serve", address] => serve(address),
        _ => return None,
    })
}

fn echo(mut stream: impl Read + Write) -> io::Result<()> {
    stream.write_all(b"x").and_then(|()| stream.read_exact(&mut [0]))
}

fn answer(mut stream: impl Read + Write) -> io::Result<()> {
    stream.read_exact(&mut [0]).and_then(|()| stream.write_all(b"x"))
}

/// After the first byte each way, only an orderly end counts.
fn to_the_end(mut stream: TcpStream) -> io::Result<()> {
    echo(&stream)?;
    stream.write_all(b"x").and_then(|()| stream.read_to_end(&mut Vec::new())).map(drop)
}

/// With one socket, which must be refused at first.
fn after(refused: &str, address: &str) -> io::Result<()> {
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
    let connect = |name: &str| {
        io::Result::Ok(net::connect(&socket, &name.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?))
    };
    if connect(refused)?.is_ok() || net::getpeername(&socket).is_ok() {
        return Err(io::Error::other("the socket is connected"));
    }
    connect(address)??;
    echo(TcpStream::from(socket))
}

fn fast_open(address: SocketAddr) -> io::Result<()> {
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
    net::sendto(&socket, b"x", SendFlags::from_bits_retain(libc::MSG_FASTOPEN as u32), &address)?;
    TcpStream::from(socket).read_exact(&mut [0])
}

fn udp(address: &str) -> io::Result<()> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.set_read_timeout(Some(if std::env::var_os("PATIENT").is_some() { LONG } else { BRIEF }))?;
    socket.send_to(b"x", address).and_then(|_| socket.recv(&mut [0])).map(drop)
}

/// Connects by a symlink that keeps changing between a socket of its own and this one.
fn race_to(path: &str) -> io::Result<()> {
    let own = UnixListener::bind("racing.sock")?;
    thread::spawn(move || own.incoming().for_each(drop));
    let (end, mut outcomes) = (Instant::now() + LONG, [0; 2]);
    let is_over = AtomicBool::new(false);
    let reached = thread::scope(|scope| {
        scope.spawn(|| {
            for target in ["racing.sock", path].iter().cycle().take_while(|_| !is_over.load(Relaxed)) {
                let _ = symlink(target, "racing.next").and_then(|()| fs::rename("racing.next", "racing"));
            }
        });
        let mut reached = false;
        while !reached && outcomes.iter().any(|count| *count < RACES) && Instant::now() < end {
            match UnixStream::connect("racing").and_then(|stream| stream.peer_addr()) {
                Ok(peer) if peer.as_pathname() == Some(path.as_ref()) => reached = true,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                outcome => outcomes[usize::from(outcome.is_ok())] += 1,
            }
        }
        is_over.store(true, Relaxed);
        reached
    });
    ["racing", "racing.sock"].iter().try_for_each(fs::remove_file)?;
    let why = if outcomes.contains(&0) { "there was no race" } else { "every race was lost" };
    reached.then_some(()).ok_or(io::Error::other(why))
}

fn send_to(socket: &UnixDatagram, path: &str) -> io::Result<()> {
    Ok(net::sendto(socket, b"x", SendFlags::NOSIGNAL, &SocketAddrUnix::new(path)?).map(drop)?)
}

/// What ordinary programs do among their own threads.
fn own_sockets() -> io::Result<()> {
    let (one, other) = UnixStream::pair()?;
    thread::spawn(|| answer(other));
    echo(one)?;

    let (one, other) = UnixDatagram::pair()?;
    one.send(b"x").and_then(|_| other.recv(&mut [0]))?;

    for address in ["127.0.0.1:0", "0.0.0.0:0"] {
        let listener = TcpListener::bind(address)?;
        let port = listener.local_addr()?.port();
        thread::spawn(move || answer(listener.accept()?.0));
        echo(TcpStream::connect(("localhost", port))?)?;
    }

    let name = format!("own-{}.sock", std::process::id());
    for address in [unix::SocketAddr::from_pathname(&name)?, unix::SocketAddr::from_abstract_name(&name)?] {
        let listener = UnixListener::bind_addr(&address)?;
        thread::spawn(move || answer(listener.accept()?.0));
        echo(UnixStream::connect_addr(&address)?)?;
    }
    fs::remove_file(name)
}

/// Answers `tcp` attempts until it is killed.
fn serve(address: &str) -> io::Result<()> {
    let listener = TcpListener::bind(address)?;
    eprintln!("listening on {address}");
    listener.incoming().try_for_each(|stream| stream.map(|stream| drop(answer(stream))))
}
