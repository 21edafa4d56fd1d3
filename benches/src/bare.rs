//! Just enough HTTP for the bare transfers, which are the limit of what any client can do. The token is in `YT_TOKEN`.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;

const FORMAT: &str = "<format=binary;complex_type_mode=positional>yson";
const BUFFER_BYTES: usize = 512 << 10;

/// Sends the head of a request to a loopback server. `line` is the method and the target.
pub fn request(server: &str, line: &str, headers: &str) -> io::Result<TcpStream> {
    let host = server.trim_start_matches("http://");
    let mut stream = TcpStream::connect(host)?;
    stream.set_nodelay(true)?;
    let head = format!("{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{headers}\r\n\r\n");
    stream.write_all(head.as_bytes()).map(|()| stream)
}

fn table_request(proxy: &str, line: &str, path: &str, headers: &str) -> io::Result<TcpStream> {
    let token = std::env::var("YT_TOKEN").unwrap_or_default();
    let headers = format!(
        "Authorization: OAuth {token}\r\nX-YT-Header-Format: <format=text>yson\r\n\
         X-YT-Parameters: {{path=\"{path}\";input_format={FORMAT};output_format={FORMAT}}}\r\n{headers}"
    );
    request(proxy, line, &headers)
}

/// The body of a successful answer, still in its chunks.
pub fn body(stream: TcpStream) -> io::Result<BufReader<TcpStream>> {
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, stream);
    let lines = (&mut reader).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = lines.collect::<io::Result<Vec<_>>>()?.join("\n");
    if head.starts_with("HTTP/1.1 20") { Ok(reader) } else { Err(io::Error::other(head)) }
}

pub fn read_table(proxy: &str, path: &str) -> io::Result<BufReader<TcpStream>> {
    body(table_request(proxy, "GET /api/v4/read_table", path, "Accept-Encoding: z-zstd_3")?)
}

/// Sends what [`read_table`] gave, byte for byte, showing each piece to `watch`.
pub fn write_table(proxy: &str, path: &str, mut rows: impl BufRead, mut watch: impl FnMut(&[u8])) -> io::Result<()> {
    let encodings = "Content-Encoding: z-zstd_3\r\nTransfer-Encoding: chunked";
    let mut upload = table_request(proxy, "PUT /api/v4/write_table", path, encodings)?;
    while let piece @ [_, ..] = rows.fill_buf()? {
        let length = piece.len();
        watch(piece);
        upload.write_all(piece)?;
        rows.consume(length);
    }
    body(upload).map(drop)
}
