//! `bare_relay SOURCE DESTINATION [FROM TO]...` copies tables between two loopback proxies, all at once.
//!
//! It is the baseline of the relay route. Each answer's body goes out as a request's body, byte for byte, with no
//! snapshot, retry or check. The token is in `YT_TOKEN`.

use std::io;

use ytferry_benches::bare;

fn relay(source: &str, destination: &str, [from, to]: &[String; 2]) -> io::Result<()> {
    bare::write_table(destination, to, bare::read_table(source, from)?, |_| ())
}

fn main() -> io::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [source, destination, tables @ ..] = &arguments[..] else {
        return Err(io::Error::other("usage: bare_relay SOURCE DESTINATION [FROM TO]..."));
    };
    std::thread::scope(|scope| {
        let streams = tables.as_chunks().0.iter().map(|pair| scope.spawn(|| relay(source, destination, pair)));
        streams.collect::<Vec<_>>().into_iter().try_for_each(|stream| stream.join().expect("a stream does not panic"))
    })
}
