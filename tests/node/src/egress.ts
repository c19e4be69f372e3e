// Goes through the proxy in HTTPS_PROXY. For an https URL, GETs and DELETEs it; for a wss URL, sends each further
// argument as a message. Prints one line for each outcome.

import { EnvHttpProxyAgent, WebSocket, fetch } from "undici";

const [url, ...messages] = process.argv.slice(2);
const dispatcher = new EnvHttpProxyAgent();

if (url.startsWith("wss:")) {
  const socket = new WebSocket(url, { dispatcher });
  const sendNext = (): void => {
    const message = messages.shift();
    if (message === undefined) socket.close(1000);
    else socket.send(message);
  };
  socket.addEventListener("open", sendNext);
  socket.addEventListener("message", (event) => {
    console.log(event.data);
    sendNext();
  });
  socket.addEventListener("close", (event) => console.log(`closed ${event.code} ${event.reason}`));
} else {
  for (const method of ["GET", "DELETE"]) {
    const headers = { authorization: `Bearer ${process.env.TOKEN}` };
    const response = await fetch(url, { method, headers, dispatcher });
    await response.text();
    console.log(response.status);
  }
  await dispatcher.close();
}
