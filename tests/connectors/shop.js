// Serves orders.wsdl with npm's soap, and prints the port. The argument is the SOAP version.
const fs = require("fs");
const http = require("http");
const path = require("path");
const soap = require("soap");

const is12 = process.argv[2] === "1.2";
const wsdl = path.join(__dirname, "orders.wsdl");

function PlaceOrder(order) {
  const names = [].concat(order.Line).map((line) => line.Name);
  if (names.includes("bad")) {
    const Fault = is12
      ? { Code: { Value: "soap:Sender", Subcode: { Value: "BadPart" } }, Reason: { Text: "No such part" } }
      : { faultcode: "soap:Client.BadPart", faultstring: "No such part" };
    throw { Fault };
  }
  return { Names: names.join(",") };
}

const server = http.createServer();
const shop = soap.listen(server, {
  path: "/shop",
  services: { Shop: { Orders11: { PlaceOrder }, Orders12: { PlaceOrder } } },
  xml: fs.readFileSync(wsdl, "utf8"),
  uri: wsdl,
  forceSoap12Headers: is12,
  callback: () => server.listen(0, "127.0.0.1", () => console.log(server.address().port)),
});
shop.authenticate = ({ UsernameToken: token } = {}) =>
  token?.Username === "ada" && token.Password.$value === "R&D <West>";
