// Preloaded into a server that would listen on every interface: moves it to a free port of loopback, and says which.

import { Server } from "node:http";
import type { AddressInfo, ListenOptions } from "node:net";

const listen: (this: Server, options: ListenOptions, ready: () => void) => Server = Server.prototype.listen;

Server.prototype.listen = function (this: Server): Server {
  return listen.call(this, { host: "127.0.0.1", port: 0 }, () => {
    console.error(`listening on http://127.0.0.1:${(this.address() as AddressInfo).port}`);
  });
};
