// Loaded before server-everything, which has no setting for either of these.
const { Server } = require("node:net");

// It writes the time of day into its resources, and two readings must be equal.
Date.prototype.toLocaleTimeString = () => "noon";

// It listens on every interface, and one of its tools gives away its environment.
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, onListening) {
  return listen.call(this, port, "127.0.0.1", onListening);
};
