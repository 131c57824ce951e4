// Clients on Node's http2 module, which speak HTTP/2 or gRPC until they are refused.
// Each request prints "sent", and then "served", "refused" or "lost: why".
//
//   node http2_client.js URL http|grpc CLIENTS WORK_MS
'use strict';
const http2 = require('node:http2');
const { setTimeout: sleep } = require('node:timers/promises');

const [url, protocol] = process.argv.slice(2);
const [clients, work] = process.argv.slice(4).map(Number);
const mostRequests = 1000;

// A framed SimpleRequest whose response_size, a varint of two bytes, is the work.
const call = Buffer.from([0, 0, 0, 0, 3, 0x10, (work & 0x7f) | 0x80, work >> 7]);

function start(session) {
  if (protocol === 'http') {
    return session.request({ ':method': 'POST', ':path': `/work?ms=${work}` }).end('x');
  }
  return session.request({
    ':method': 'POST',
    ':path': '/grpc.testing.TestService/UnaryCall',
    'content-type': 'application/grpc',
    te: 'trailers',
  }).end(call);
}

// The first request does not wait for the server's settings, so it leaves with the preface.
function send(session) {
  return new Promise((resolve) => {
    const stream = start(session);
    let good = false;
    let body = '';
    let failure = 'no answer';
    const sent = () => console.log('sent');
    if (stream.pending) stream.on('ready', sent);
    else sent();
    stream.on('data', (chunk) => { body += chunk; });
    stream.on('end', () => { good ||= body === 'ok'; });
    stream.on('trailers', (trailers) => { good = trailers['grpc-status'] === '0'; });
    stream.on('error', (err) => { failure = err.message; });
    stream.on('close', () => {
      if (good) resolve('served');
      else if (stream.id === undefined || stream.rstCode === http2.constants.NGHTTP2_REFUSED_STREAM) resolve('refused');
      else resolve(`lost: ${failure}`);
    });
  });
}

// The request that SIGUSR2 added to each session.
const extra = new Map();

async function visit(session) {
  session.on('error', () => {}); // Its streams report it.
  for (let i = 0, outcome = 'served'; i < mostRequests && outcome === 'served'; i++) {
    outcome = session.closed || session.destroyed ? 'refused' : await send(session);
    console.log(outcome);
    await sleep(Math.random() * 100);
  }
  await extra.get(session); // Hanging up on it would look like the server's loss.
  session.destroy();
}

const sessions = Array.from({ length: clients }, () => http2.connect(url, { rejectUnauthorized: false }));
sessions.forEach(visit);

// SIGUSR2 stops the process at the worst moment, with requests made but not yet written.
process.on('SIGUSR2', () => {
  for (const session of sessions) extra.set(session, send(session).then(console.log));
  console.log('stopping');
  process.kill(process.pid, 'SIGSTOP');
});
