//! Frames a pipe's bytes into lines of bounded length.

use std::io;
use std::pin::pin;

use bytes::{Buf, Bytes, BytesMut};
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};
use tokio_util::codec::Decoder;

/// How much one read may bring: a pipe's usual capacity.
const READ_BYTES: usize = 64 << 10;

#[derive(Debug, Eq, PartialEq)]
pub enum Line {
    Whole(Bytes),
    /// Reported once, as soon as the limit is passed. The rest of the line is skipped.
    TooLong,
}

/// Unlike tokio's `LinesCodec`, this searches with `memchr`, copies nothing, and goes on after a
/// line that is too long.
pub struct Lines {
    max_bytes: usize,
    searched: usize,
    skipping: bool,
}

impl Lines {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, searched: 0, skipping: false }
    }
}

impl Decoder for Lines {
    type Item = Line;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        while let Some(at) = memchr::memchr(b'\n', &buffer[self.searched..]) {
            let line = buffer.split_to(std::mem::take(&mut self.searched) + at).freeze();
            buffer.advance(1);
            if !std::mem::take(&mut self.skipping) {
                return Ok(Some(if line.len() > self.max_bytes {
                    Line::TooLong
                } else {
                    Line::Whole(line)
                }));
            }
        }
        let passes_limit = !self.skipping && buffer.len() > self.max_bytes;
        self.skipping |= passes_limit;
        if self.skipping {
            buffer.clear();
        }
        self.searched = buffer.len();
        if buffer.capacity() - buffer.len() < READ_BYTES / 8 {
            buffer.reserve(READ_BYTES);
        }
        Ok(passes_limit.then_some(Line::TooLong))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        if !buffer.is_empty() && !buffer.ends_with(b"\n") {
            buffer.extend_from_slice(b"\n");
        }
        self.decode(buffer)
    }
}

/// Writes each message as a line. All that are ready go out with one system call.
pub async fn write_lines(
    pipe: impl AsyncWrite + Unpin,
    messages: impl Stream<Item = String>,
) -> io::Result<()> {
    let mut pipe = BufWriter::with_capacity(READ_BYTES, pipe);
    let mut messages = pin!(messages.fuse());
    while let Some(mut message) = messages.next().await {
        loop {
            pipe.write_all(message.as_bytes()).await?;
            pipe.write_all(b"\n").await?;
            let Some(Some(next)) = messages.next().now_or_never() else { break };
            message = next;
        }
        pipe.flush().await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use futures_util::TryStreamExt;
    use tokio::io::AsyncWriteExt;
    use tokio_util::codec::FramedRead;

    use super::*;

    #[tokio::test]
    async fn lines_are_the_same_however_the_bytes_arrive() {
        let input = b"one\n12345\n123456\na line that is far too long\n\nlast";
        for pipe_size in 1..=input.len() {
            let (mut writer, reader) = tokio::io::duplex(pipe_size);
            tokio::spawn(async move { writer.write_all(input).await });
            let lines: Vec<_> = FramedRead::new(reader, Lines::new(5)).try_collect().await.unwrap();
            let whole = |text: &'static str| Line::Whole(text.into());
            assert_eq!(
                lines,
                [
                    whole("one"),
                    whole("12345"),
                    Line::TooLong,
                    Line::TooLong,
                    whole(""),
                    whole("last")
                ]
            );
        }
    }
}
