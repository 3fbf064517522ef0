<Rota>
  <Cover><Name>Yuki Mori</Name></Cover>
  <Cover><Name>Abel Kiros</Name></Cover>
  <Cover><Name>Nia Evans</Name></Cover>
</Rota>
