//! Runs `lshdb serve` on a free port of loopback, and talks to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command};
use std::time::Duration;

use serde_json::Value;

use super::{Folder, assert_mentions, without_cursors};

pub struct Server {
    pub child: Child,
    pub address: String,
    /// What every request carries, if anything.
    pub token: Option<&'static str>,
    log: BufReader<ChildStderr>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut bytes = Vec::new();
        // A server that answers before it has read everything may reset the connection afterwards.
        let _ = stream.read_to_end(&mut bytes);
        let text = String::from_utf8(bytes).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        without_cursors(serde_json::from_str(&self.body).unwrap())
    }

    #[track_caller]
    pub fn fails(&self, status: u16, words: &[&str]) {
        assert_eq!(self.status, status, "{self:?}");
        assert_mentions(serde_json::from_str::<Value>(&self.body).unwrap()["error"].as_str().unwrap(), words);
    }
}

impl Folder {
    pub fn serve_command(&self, arguments: &str) -> Command {
        let mut command = self.command(&format!("serve {arguments} --listen 127.0.0.1:0 --poll 10"));
        command.env_remove("LSHDB_TOKEN");
        command
    }

    pub fn serve(&self, arguments: &str) -> Server {
        Server::start(&mut self.serve_command(arguments))
    }
}

impl Server {
    /// Returns once it is ready.
    pub fn start(command: &mut Command) -> Self {
        let mut server = Server::listening(command);
        server.await_log("ready");
        server
    }

    /// Returns once it listens.
    pub fn listening(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let mut server =
            Server { log: BufReader::new(child.stderr.take().unwrap()), child, address: String::new(), token: None };
        server.address = server.await_log("listening on http://");
        server
    }

    /// Waits for a line with these words, and returns what follows them.
    pub fn await_log(&mut self, words: &str) -> String {
        let mut lines = self.log.by_ref().lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.split_once(words)?.1.to_owned())).expect(words)
    }

    /// Sends a request's line and headers, and leaves its body to the caller.
    pub fn begin(&self, line: &str, headers: &[&str]) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let host = format!("Host: {}", self.address);
        let host = headers.iter().all(|header| !header.starts_with("Host:")).then_some(&*host);
        let token = self.token.map(|token| format!("Authorization: Bearer {token}"));
        let headers: Vec<&str> =
            headers.iter().copied().chain(host).chain(token.as_deref()).chain(["Connection: close"]).collect();
        stream.write_all(format!("{line} HTTP/1.1\r\n{}\r\n\r\n", headers.join("\r\n")).as_bytes()).unwrap();
        stream
    }

    pub fn get(&self, path: &str, headers: &[&str]) -> Reply {
        Reply::read(self.begin(&format!("GET {path}"), headers))
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Reply {
        Reply::read(self.send(path, &[], body))
    }

    /// Sends a whole request, and leaves its answer to the caller.
    pub fn send(&self, path: &str, headers: &[&str], body: impl ToString) -> TcpStream {
        let body = body.to_string();
        let length = format!("Content-Length: {}", body.len());
        let mut stream = self.begin(&format!("POST {path}"), &[headers, &[&length]].concat());
        let _ = stream.write_all(body.as_bytes());
        stream
    }

    pub fn metric(&self, name: &str) -> usize {
        let metrics = self.get("/metrics", &[]).body;
        metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).expect(name)
    }

    /// Sends SIGTERM.
    pub fn terminate(&self) {
        assert!(Command::new("sh").args(["-c", &format!("kill {}", self.child.id())]).status().unwrap().success());
    }

    pub fn await_metric(&self, line: &str) {
        eventually(line, || self.get("/metrics", &[]).body.lines().any(|own| own == line));
    }
}

/// The limit only keeps a failure from hanging.
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let pause = || std::thread::sleep(Duration::from_millis(10));
    assert!((0..6000).any(|_| holds() || (pause(), false).1), "never: {what}");
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
