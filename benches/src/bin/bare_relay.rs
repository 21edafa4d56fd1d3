//! `bare_relay SOURCE DESTINATION [FROM TO]...` copies tables between two loopback proxies, all at once.
//!
//! It is the baseline of the relay route. Each answer's body goes out as a request's body, byte for byte, with no
//! snapshot, retry or check. The token is in `YT_TOKEN`.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;

const FORMAT: &str = "<format=binary;complex_type_mode=positional>yson";
const BUFFER_BYTES: usize = 512 << 10;

fn request(url: &str, command: &str, path: &str, headers: &str) -> io::Result<TcpStream> {
    let (host, token) = (url.trim_start_matches("http://"), std::env::var("YT_TOKEN").unwrap_or_default());
    let mut stream = TcpStream::connect(host)?;
    stream.set_nodelay(true)?;
    let head = format!(
        "{command} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nAuthorization: OAuth {token}\r\n\
         X-YT-Header-Format: <format=text>yson\r\n\
         X-YT-Parameters: {{path=\"{path}\";input_format={FORMAT};output_format={FORMAT}}}\r\n{headers}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).map(|()| stream)
}

/// The body of a successful answer, still in its chunks.
fn body(stream: TcpStream) -> io::Result<BufReader<TcpStream>> {
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, stream);
    let lines = (&mut reader).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = lines.collect::<io::Result<Vec<_>>>()?.join("\n");
    if head.starts_with("HTTP/1.1 20") { Ok(reader) } else { Err(io::Error::other(head)) }
}

fn relay(source: &str, destination: &str, [from, to]: &[String; 2]) -> io::Result<()> {
    let mut rows = body(request(source, "GET /api/v4/read_table", from, "Accept-Encoding: z-zstd_3")?)?;
    let encodings = "Content-Encoding: z-zstd_3\r\nTransfer-Encoding: chunked";
    let mut upload = request(destination, "PUT /api/v4/write_table", to, encodings)?;
    while let piece @ [_, ..] = rows.fill_buf()? {
        let length = piece.len();
        upload.write_all(piece)?;
        rows.consume(length);
    }
    body(upload).map(drop)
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
